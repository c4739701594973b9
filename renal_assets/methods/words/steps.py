"""The bag of visual words (Lee et al. 2022)."""

from typing import TYPE_CHECKING, Any

from renal_assets.deferred import deferred
from renal_assets.methods.common.encoder_settings import identity_of
from renal_assets.methods.words.checks import CHECKS
from renal_assets.methods.words.outputs import TILES
from renal_assets.methods.words.wording import DESCRIPTION, notices
from renal_assets.steps.declarations import (
    ModelStep,
    Scoring,
    SlideAsset,
    SlideStep,
)
from renal_assets.steps.step_list import Method
from renal_assets.study.folder import Study

if TYPE_CHECKING:
    from renal_assets.methods.words import dictionary, embedding, histograms
else:
    dictionary, embedding, histograms = deferred(
        __package__, "dictionary", "embedding", "histograms"
    )


TILE_ENCODER = ModelStep(
    name="tile_encoder",
    description="Frozen: the name and checksum of the pretrained network that embeds the tiles.",
    group="words",
    needs=("segmenter",),
    settings=lambda study: {
        "encoder": identity_of(study, study.settings.encoder),
        "from_segmenter": study.settings.encoder.from_segmenter,
    },
    fit=embedding.pin_tile_encoder,
    learns_from_slides=False,
    shapes_embeddings=True,
)

TILES_AND_EMBEDDINGS = SlideStep(
    assets=(
        SlideAsset(
            name="normalized_tiles",
            description="The slide's tissue tiles with their colours normalized, in sharded Zarr.",
            group="words",
            needs=("slide_scan", "stain_reference"),
            applies=lambda entry: not entry.is_only_crops,
            settings=lambda study: {"tiles": study.settings.tiles.model_dump(exclude={"keep"})},
            version=2,
            stores={"tile_store": "tiles.zarr"},
        ),
        SlideAsset(
            name="tile_embeddings",
            description="The encoder's features for each normalized tile, in Zarr.",
            group="words",
            needs=("normalized_tiles", "tile_encoder"),
            stores={"embedding_store": "embeddings.zarr"},
        ),
    ),
    run=embedding.store_and_embed,
    uses_accelerator=True,
)


def _dictionary_settings(study: Study) -> dict[str, Any]:
    return {"words": study.settings.words.model_dump(), "seed": study.settings.seed}


VISUAL_DICTIONARY = ModelStep(
    name="visual_dictionary",
    description="Frozen, one per stain: k-means centres of a sample balanced across patients.",
    group="words",
    needs=("tile_embeddings", "cortex"),
    settings=_dictionary_settings,
    fit=dictionary.fit_dictionary,
    predict=histograms.predict,
    transform=histograms.transform,
)

TILE_WORDS = SlideAsset(
    name="tile_words",
    description="The nearest visual word of each tile that counts, and its distance.",
    group="words",
    needs=("tile_embeddings", "cortex", "visual_dictionary"),
    tables=(TILES,),
    scoring=Scoring(
        "words", "visual_dictionary", histograms.pool, prefix="word", stems=("poly_x",)
    ),
).made_by(histograms.assign_words)


METHOD = Method(
    name="words",
    steps=(
        TILE_ENCODER,
        TILES_AND_EMBEDDINGS,
        VISUAL_DICTIONARY,
        TILE_WORDS,
    ),
    checks=CHECKS,
    description=DESCRIPTION,
    notices=notices,
)
