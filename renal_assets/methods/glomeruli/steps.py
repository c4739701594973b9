"""Glomerulus clusters (Sato et al. 2021)."""

import functools
from typing import TYPE_CHECKING, Any

from renal_assets.deferred import deferred
from renal_assets.methods.common.encoder_settings import glomerulus_encoder, identity_of
from renal_assets.methods.glomeruli.outputs import GLOMERULUS_TABLE
from renal_assets.methods.glomeruli.wording import DESCRIPTION
from renal_assets.methods.structures.outputs import GLOMERULI
from renal_assets.steps.declarations import ModelStep, Scoring, SlideAsset
from renal_assets.steps.step_list import Method
from renal_assets.study.folder import Study

if TYPE_CHECKING:
    from renal_assets.methods.glomeruli import crops, embedding, means, model, probabilities
else:
    crops, embedding, means, model, probabilities = deferred(
        __package__, "crops", "embedding", "means", "model", "probabilities"
    )


GLOMERULUS_CROPS = SlideAsset(
    name="glomerulus_crops",
    description="Each glomerulus in the reference's colours, trimmed, in Zarr.",
    group="glomeruli",
    needs=("structures", "stain_reference"),
    stores={"crop_store": "tiles.zarr"},
    settings=lambda study: study.settings.glomeruli.model_dump(include={"normalizer", "point_um"}),
).made_by(crops.cut_crops)

GLOMERULUS_ENCODER = ModelStep(
    name="glomerulus_encoder",
    description="Frozen: the name and checksum of the pretrained network that embeds glomeruli.",
    group="glomeruli",
    needs=("structures",),
    settings=lambda study: {
        "encoder": identity_of(study, glomerulus_encoder(study)),
        "size": study.settings.glomeruli.size,
    },
    fit=embedding.pin_glomerulus_encoder,
    learns_from_slides=False,
    shapes_embeddings=True,
)


def mean_scoring(method: str, kind: str, asset: str, prefix: str, top: int) -> Scoring:
    pool = functools.partial(means.pool, asset, prefix, top)
    return Scoring(method, kind, pool, from_glomeruli=True, prefix=prefix)


def _model_settings(study: Study) -> dict[str, Any]:
    used = {"max_white", "damping", "clustering", "k", "dimensions", "per_cluster", "restarts"}
    used |= {"sample", "trained_convolutions", "split"}
    return study.settings.glomeruli.model_dump(include=used) | {"seed": study.settings.seed}


GLOMERULUS_EMBEDDINGS = SlideAsset(
    name="glomerulus_embeddings",
    description="The encoder's features for each turn and flip of each glomerulus.",
    group="glomeruli",
    needs=("glomerulus_crops", "glomerulus_encoder"),
    stores={"glomerulus_embedding_store": "embeddings.zarr"},
    settings=lambda study: study.settings.glomeruli.model_dump(
        include={"average_turns", "surroundings"}
    ),
).made_by(embedding.store_embeddings, uses_accelerator=True)

GLOMERULUS_MODEL = ModelStep(
    name="glomerulus_model",
    description="Frozen, one per stain: the clusters of glomeruli, and a classifier of them.",
    group="glomeruli",
    needs=("glomerulus_embeddings",),
    settings=_model_settings,
    fit=model.fit_glomeruli,
    predict=probabilities.predict,
    transform=probabilities.transform,
)

GLOMERULUS_SCORES = SlideAsset(
    name="glomerulus_scores",
    description="Each glomerulus's probability of each cluster.",
    group="glomeruli",
    needs=("glomerulus_embeddings", "glomerulus_model"),
    tables=(GLOMERULI, GLOMERULUS_TABLE),
    scoring=mean_scoring("glomeruli", "glomerulus_model", "glomerulus_scores", "cluster", 1),
).made_by(probabilities.score_glomeruli, uses_accelerator=True)


METHOD = Method(
    name="glomeruli",
    steps=(
        GLOMERULUS_CROPS,
        GLOMERULUS_ENCODER,
        GLOMERULUS_EMBEDDINGS,
        GLOMERULUS_MODEL,
        GLOMERULUS_SCORES,
    ),
    description=DESCRIPTION,
)
