"""Glomerulus clusters (Sato et al. 2021)."""

from typing import TYPE_CHECKING, Any

from renal_assets.methods.common.encoder_settings import glomerulus_encoder, identity_of
from renal_assets.methods.glomeruli.outputs import GLOMERULUS_TABLE, mean_scoring
from renal_assets.methods.structures.outputs import GLOMERULI
from renal_assets.steps.declarations import UNLIKE_MODEL, ModelStep, SlideAsset, SlideStep
from renal_assets.steps.deferred import deferred
from renal_assets.study.folder import Study

if TYPE_CHECKING:
    from renal_assets.methods.glomeruli import crops, embedding, model, probabilities
else:
    crops, embedding, model, probabilities = deferred(
        __package__, "crops", "embedding", "model", "probabilities"
    )


GLOMERULUS_CROPS = SlideStep(
    assets=(
        SlideAsset(
            name="glomerulus_crops",
            description="Each glomerulus in the reference's colours, trimmed, in Zarr.",
            group="glomeruli",
            needs=("structures", "stain_reference"),
            methods=("glomeruli", "patches"),
            settings=lambda study: study.settings.glomeruli.model_dump(
                include={"normalizer", "point_um"}
            ),
        ),
    ),
    run=crops.cut_crops,
)

GLOMERULUS_ENCODER = ModelStep(
    name="glomerulus_encoder",
    description="Frozen: the name and checksum of the pretrained network that embeds glomeruli.",
    group="glomeruli",
    needs=("structures",),
    methods=("glomeruli", "patches"),
    settings=lambda study: {
        "encoder": identity_of(study, glomerulus_encoder(study)),
        "size": study.settings.glomeruli.size,
    },
    fit=embedding.pin_glomerulus_encoder,
    learns_from_slides=False,
    shapes_embeddings=True,
)


def _model_settings(study: Study) -> dict[str, Any]:
    used = {
        "max_white",
        "damping",
        "clustering",
        "k",
        "dimensions",
        "per_cluster",
        "restarts",
        "sample",
        "trained_convolutions",
        "split",
    }
    return study.settings.glomeruli.model_dump(include=used) | {"seed": study.settings.seed}


GLOMERULUS_EMBEDDINGS = SlideStep(
    assets=(
        SlideAsset(
            name="glomerulus_embeddings",
            description="The encoder's features for each turn and flip of each glomerulus.",
            group="glomeruli",
            needs=("glomerulus_crops", "glomerulus_encoder"),
            methods=("glomeruli",),
            settings=lambda study: study.settings.glomeruli.model_dump(
                include={"average_turns", "surroundings"}
            ),
        ),
    ),
    run=embedding.store_embeddings,
    uses_accelerator=True,
)

GLOMERULUS_MODEL = ModelStep(
    name="glomerulus_model",
    description="Frozen, one per stain: the clusters of glomeruli, and a classifier of them.",
    group="glomeruli",
    needs=("glomerulus_embeddings",),
    methods=("glomeruli",),
    settings=_model_settings,
    fit=model.fit_glomeruli,
)

GLOMERULUS_SCORES = SlideStep(
    assets=(
        SlideAsset(
            name="glomerulus_scores",
            description="Each glomerulus's probability of each cluster.",
            group="glomeruli",
            needs=("glomerulus_embeddings", "glomerulus_model"),
            tables=(GLOMERULI, GLOMERULUS_TABLE),
            checks=(UNLIKE_MODEL,),
            scoring=mean_scoring(
                "glomeruli", "glomerulus_model", "glomerulus_scores", "cluster", top=1
            ),
        ),
    ),
    run=probabilities.score_glomeruli,
    uses_accelerator=True,
)
