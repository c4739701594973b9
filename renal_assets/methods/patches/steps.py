"""The patch analysis of Sato et al. (2021): each glomerulus as 16 patches."""

from typing import TYPE_CHECKING, Any

from renal_assets.deferred import deferred
from renal_assets.methods.glomeruli.steps import mean_scoring
from renal_assets.methods.patches.outputs import PATCH_TABLE
from renal_assets.methods.patches.wording import DESCRIPTION
from renal_assets.steps.declarations import ModelStep, SlideAsset
from renal_assets.steps.step_list import Method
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
    settings=_settings,
    fit=model.fit_patches,
)

PATCH_SCORES = SlideAsset(
    name="patch_scores",
    description="Each patch's probability of each cluster, summed for each glomerulus.",
    group="patches",
    needs=("glomerulus_crops", "patch_model"),
    tables=(PATCH_TABLE,),
    scoring=mean_scoring("patches", "patch_model", "patch_scores", "patch", 16),
).made_by(probabilities.score_patches, uses_accelerator=True)


METHOD = Method(
    name="patches",
    steps=(
        PATCH_MODEL,
        PATCH_SCORES,
    ),
    description=DESCRIPTION,
)
