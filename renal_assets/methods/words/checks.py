"""The checks of the images that are clustered, which are glomeruli as well as tiles."""

from typing import TYPE_CHECKING

from renal_assets.deferred import deferred
from renal_assets.methods.slides.outputs import Scan
from renal_assets.methods.structures.outputs import Finds
from renal_assets.methods.words.outputs import TileCounts, WordCounts
from renal_assets.steps.checks import Check, Reading, at_least, at_most
from renal_assets.steps.records import drift_of
from renal_assets.steps.state import SlideState

if TYPE_CHECKING:
    from renal_assets.methods.slides import colours
else:
    [colours] = deferred("renal_assets.methods.slides", "colours")


def _damage(slide: SlideState) -> Reading | None:
    shares = [found.damaged_share for kind in (Scan, Finds) if (found := kind.if_any(slide))]
    if tiles := TileCounts.if_any(slide):
        shares.append(tiles.n_damaged / tiles.n_tiles)
    return at_most(max(shares), 0) if shares and "damaged_tiles" not in slide.noted else None


def _normalized(slide: SlideState) -> Reading | None:
    tiles, glomeruli = slide.study.settings.tiles, slide.study.settings.glomeruli
    used = {"normalized_tiles": tiles.normalizer, "glomerulus_crops": glomeruli.normalizer}
    if any(own == "macenko" for asset, own in used.items() if asset in slide.receipts):
        return at_least(1 + colours.has_two_stains(slide), 2)
    return None


CHECKS: tuple[Check[SlideState], ...] = (
    Check(
        "all_readable",
        "damaged_tiles",
        "The share of tissue whose image data is corrupt.",
        "It is left out. Copy the file again, or rescan the slide.",
        _damage,
        needs=("segmentation", "normalized_tiles"),
    ),
    Check(
        "normalized",
        "not_normalized",
        "Stains that Macenko's method tells apart, in the slide and in its reference.",
        "The colours are left as they are. Choose another normalizer in study.toml.",
        _normalized,
        needs=("normalized_tiles", "glomerulus_crops"),
    ),
    Check(
        "enough_tiles",
        "few_tiles",
        "Tiles that count.",
        "The scores of so little tissue are uncertain, as their intervals show.",
        WordCounts.reading(lambda words: at_least(words.n_scored, 50)),
        needs=("tile_words",),
    ),
    Check(
        "fits_model",
        "unlike_model",
        "The slide's drift from those that its models were fitted on.",
        "Its stain, scanner or tissue is unfamiliar. Check its stain in slides.csv.",
        lambda slide: None if (drift := drift_of(slide)) is None else at_most(drift, 1),
        needs=("tile_words", "glomerulus_scores"),
    ),
)
