"""A slide's colours, its stain's reference, and the normalizers between the two."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from renal_assets.imaging.macenko import Macenko, Stains
from renal_assets.imaging.readers import Pixels
from renal_assets.imaging.reinhard import ColourStatistics, Levelling, Reinhard, levelling_power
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
    return reference_of([Colours.of(slide) for slide in slides])


def reference_of(slides: Sequence[Colours]) -> Model:
    typical = ColourStatistics.typical_of([_colour(slide) for slide in slides])
    # Wide where the slides differ, as trichrome does with fibrosis, and where they are few.
    usual = np.median([typical.hue_angle(_colour(slide)) for slide in slides])
    limit = max(4 * usual, _LEAST_HUE_LIMIT + 10 / np.sqrt(len(slides)))
    arrays = vars(typical) | {"hue_limit": np.array([limit])}
    separable = [stains for slide in slides if (stains := _stains(slide))]
    return Model(arrays | (vars(Stains.typical_of(separable)) if separable else {}))


def hue_drift(slide: SlideState) -> float:
    """How far the slide's hue is from its stain's, over the limit. Normalization would hide it."""
    reference = slide.model("stain_reference")
    angle = _target(reference).hue_angle(_colour(Colours.of(slide)))
    return float(angle / reference.arrays.get("hue_limit", [np.inf])[0])


def normalizer_for(slide: SlideState, name: str) -> Normalizer:
    return normalizer_between(Colours.of(slide), slide.model("stain_reference"), name)


def normalizer_between(own: Colours, reference: Model, name: str) -> Normalizer:
    power, *levelled = own.levelled
    if name == "density":
        return Levelling(own.glass, power)
    if name == "levelled":
        source = ColourStatistics(*map(np.array, levelled))
        return Reinhard(source, _target(reference), own.glass, power)
    if name == "reinhard":
        return Reinhard(_colour(own), _target(reference), own.glass)
    if name == "none" or not _are_separable(own, reference):
        return Macenko(None, None, own.glass)
    target = Stains(reference.arrays["vectors"], reference.arrays["strengths"])
    return Macenko(_stains(own), target, own.glass)


def has_two_stains(slide: SlideState) -> bool:
    return _are_separable(Colours.of(slide), slide.model("stain_reference"))


def _are_separable(own: Colours, reference: Model) -> bool:
    """Macenko's method can do nothing where the slide or the reference shows a single stain."""
    return bool(own.stains) and "vectors" in reference.arrays


def _colour(slide: Colours) -> ColourStatistics:
    return ColourStatistics(*map(np.array, slide.colour))


def _target(reference: Model) -> ColourStatistics:
    return ColourStatistics(reference.arrays["mean"], reference.arrays["sd"])


def _stains(slide: Colours) -> Stains | None:
    return Stains(*map(np.array, slide.stains)) if slide.stains else None
