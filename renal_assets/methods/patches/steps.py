"""The patch analysis of Sato et al. (2021): each glomerulus as 16 patches."""

from typing import TYPE_CHECKING, Any

from renal_assets.methods.glomeruli.outputs import mean_scoring
from renal_assets.methods.patches.outputs import PATCH_TABLE
from renal_assets.steps.declarations import ModelStep, SlideAsset, SlideStep
from renal_assets.steps.deferred import deferred
from renal_assets.study.folder import Study

if TYPE_CHECKING:
    from renal_assets.methods.patches import model, probabilities
else:
    model, probabilities = deferred(__package__, "model", "probabilities")


def _settings(study: Study) -> dict[str, Any]:
    shared = study.settings.glomeruli.model_dump(include={"max_white", "split", "damping"})
    return shared | study.settings.patches.model_dump() | {"seed": study.settings.seed}


PATCH_MODEL = ModelStep(
    name="patch_model",
    description="Frozen, one per stain: the clusters of patches, and a classifier of them.",
    group="patches",
    needs=("glomerulus_crops", "glomerulus_encoder"),
    methods=("patches",),
    settings=_settings,
    fit=model.fit_patches,
)

PATCH_SCORES = SlideStep(
    assets=(
        SlideAsset(
            name="patch_scores",
            description="Each patch's probability of each cluster, summed for each glomerulus.",
            group="patches",
            needs=("glomerulus_crops", "patch_model"),
            methods=("patches",),
            tables=(PATCH_TABLE,),
            scoring=mean_scoring("patches", "patch_model", "patch_scores", "patch", 16),
        ),
    ),
    run=probabilities.score_patches,
    uses_accelerator=True,
)
