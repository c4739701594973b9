"""A slide's colours, its stain's reference, and the normalizers between the two."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from renal_assets.imaging.macenko import Macenko, Stains
from renal_assets.imaging.readers import Pixels
from renal_assets.imaging.reinhard import ColourStatistics, Reinhard, levelling_power
from renal_assets.methods.slides.outputs import Colours
from renal_assets.results.models import Model
from renal_assets.steps.state import SlideState
from renal_assets.study.folder import Study

_LEAST_HUE_LIMIT = 8  # degrees


class Normalizer(Protocol):
    def transform(self, image: Pixels) -> Pixels: ...


def colours_of(pixels: Pixels, glass: tuple[float, float, float]) -> Colours:
    """What either normalizer needs to know of a slide, from its pooled tissue."""
    colour, stains = ColourStatistics.of(pixels, glass), Stains.of(pixels, glass)
    levelled = ColourStatistics.of(pixels, glass, power := levelling_power(pixels, glass))
    return Colours(
        glass=glass,
        colour=(colour.mean.tolist(), colour.sd.tolist()),
        levelled=(power, levelled.mean.tolist(), levelled.sd.tolist()),
        stains=(stains.vectors.tolist(), stains.strengths.tolist()) if stains else None,
    )


def fit_reference(_study: Study, slides: Sequence[SlideState], _folder: Path) -> Model:
    typical = ColourStatistics.typical_of([_colour(slide) for slide in slides])
    # Wide where the slides differ, as trichrome does with fibrosis, and where they are few.
    usual = np.median([typical.hue_angle(_colour(slide)) for slide in slides])
    limit = max(4 * usual, _LEAST_HUE_LIMIT + 10 / np.sqrt(len(slides)))
    arrays = vars(typical) | {"hue_limit": np.array([limit])}
    separable = [stains for slide in slides if (stains := _stains(slide))]
    return Model(arrays | (vars(Stains.typical_of(separable)) if separable else {}))


def hue_drift(slide: SlideState) -> float:
    """How far the slide's hue is from its stain's, over the limit. Normalization would hide it."""
    target = slide.model("stain_reference").arrays
    angle = _reference_colour(slide).hue_angle(_colour(slide))
    return float(angle / target.get("hue_limit", [np.inf])[0])


def normalizer_for(slide: SlideState, name: str) -> Normalizer:
    target, glass = slide.model("stain_reference").arrays, Colours.of(slide).glass
    if name == "levelled":
        power, *own = Colours.of(slide).levelled
        levelled = ColourStatistics(*map(np.array, own))
        return Reinhard(levelled, _reference_colour(slide), glass, power)
    if name == "reinhard":
        return Reinhard(_colour(slide), _reference_colour(slide), glass)
    if name == "none" or not has_two_stains(slide):
        return Macenko(None, None, glass)
    return Macenko(_stains(slide), Stains(target["vectors"], target["strengths"]), glass)


def has_two_stains(slide: SlideState) -> bool:
    """Macenko's method can do nothing where the slide or the reference shows a single stain."""
    return bool(Colours.of(slide).stains) and "vectors" in slide.model("stain_reference").arrays


def _colour(slide: SlideState) -> ColourStatistics:
    return ColourStatistics(*map(np.array, Colours.of(slide).colour))


def _reference_colour(slide: SlideState) -> ColourStatistics:
    target = slide.model("stain_reference").arrays
    return ColourStatistics(target["mean"], target["sd"])


def _stains(slide: SlideState) -> Stains | None:
    stains = Colours.of(slide).stains
    return Stains(*map(np.array, stains)) if stains else None
