"""Words, as the report tells of them."""

import json
from collections import Counter
from collections.abc import Iterator

from renal_assets.features import numbers_in
from renal_assets.methods.common.encoder_settings import has_backbone
from renal_assets.report.descriptions import (
    NORMALIZERS,
    Description,
    StainSummary,
    cited,
    damped,
    precision,
)
from renal_assets.steps.state import StudyState


def _sentences(stain: StainSummary) -> Iterator[str]:
    tiles, model = stain.settings.tiles, stain.models["visual_dictionary"]
    regions = {
        "cortex": "the outlined cortex",
        "detected cortex": "the cortex that the tissue model found",
        "estimated cortex": (
            "cortex estimated as the tissue within about "
            f"{stain.settings.cortex.reach_um:g} µm of glomeruli"
        ),
        "tissue": "all tissue",
    }
    counts = Counter(row["region"] for row in stain.slides if row["region"])
    used = [f"{regions[name]} ({count} slides)" for name, count in counts.items()]
    fitted = json.loads(model["settings"])["words"]
    searched = fitted.get("silhouette", True) and not fitted["k"]
    encoder, segmenter = stain.settings.encoder, json.loads(stain.models["segmenter"]["settings"])
    trained = encoder.from_segmenter and has_backbone(segmenter)
    yield (
        f"Tiles of {tiles.size} px at {tiles.mpp:g} µm/px were cut from {' or '.join(used)}, "
        f"{NORMALIZERS[tiles.normalizer]}, and embedded by "
        f"{'the backbone of the trained segmenter' if trained else encoder.name}"
        f"{precision(stain.models['tile_encoder'])}.{damped(fitted['damping'])} "
        "Following Lee et al. (2022), k-means grouped them into "
        f"{model['k']} visual words, "
        f"a number {'chosen by silhouette' if searched else 'set beforehand'} "
        f"({cited(model)}). A biopsy's scores were its shares of the words and a quartic's "
        "coefficients through them."
    )
    if artefacts := [str(*numbers_in(name)) for name, marked in stain.features.items() if marked]:
        yield f"Words marked as artefacts ({', '.join(artefacts)}) were left out of the shares."


def notices(state: StudyState, stain: str) -> Iterator[str]:
    encoder, segmenter = state.study.settings.encoder, state.stains[stain].models.get("segmenter")
    if encoder.from_segmenter and segmenter and not has_backbone(segmenter.settings):
        yield (
            f"{stain}: tiles are embedded by {encoder.name} until a segmenter is trained "
            "with from_segmenter set."
        )
    settings = state.study.settings
    if (
        state.sets.edition == 1
        and settings.words.damping == 16
        and not state.sets.of(stain).pinned.get("visual_dictionary")
    ):
        yield (
            f"{stain}: the words keep the defaults of an earlier release, which hide some of the "
            "disease along with the lab. `renal refit STUDY --colour` fits words that follow "
            "scarring better, and changes the scores."
        )


DESCRIPTION = Description(
    "Words",
    "A word is a recurring look of a tile of tissue. Its score is its share of a biopsy's "
    "tiles. The shape scores are the coefficients of a curve through all the shares.",
    _sentences,
    cluster_title="Word",
    feature_title=lambda feature: feature.replace("poly_x", "Histogram shape, power "),
)
