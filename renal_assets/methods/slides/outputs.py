"""What the scan of a slide leaves for later steps."""

from typing import Self

from renal_assets.steps.records import Record
from renal_assets.steps.state import SlideState, StudyState

MASK, SECTIONS, LOOKS = "mask.npz", "sections.npz", "looks.npz"
NO_TISSUE = "no_tissue"


class Colours(Record):
    """Of a slide or a folder of crops.

    Attributes:
        colour: The tissue's means and deviations in Lab.
        levelled: The power that levels its density, and the same two after that.
        stains: Macenko's vectors and strengths, if there are two stains.
    """

    asset = "slide_scan"
    glass: tuple[float, float, float]
    colour: tuple[list[float], list[float]]
    levelled: tuple[float, list[float], list[float]]
    stains: tuple[list[list[float]], list[float]] | None = None


class Scan(Colours):
    """`pixel_size` is across and down in µm, and `mpp` the first. `bounds` is in level-0 pixels."""

    mpp: float
    pixel_size: tuple[float, float]
    bounds: tuple[int, int, int, int]
    tissue_mm2: float
    blurred_share: float
    scanner: str | None = None
    from_nanometres: tuple[float, ...] | None = None
    stated_mpp: float | None = None
    damaged_share: float = 0
    orientation: int = 1

    @classmethod
    def if_any(cls, owner: SlideState | StudyState) -> Self | None:
        is_only_crops = isinstance(owner, SlideState) and owner.entry.is_only_crops
        return None if is_only_crops else super().if_any(owner)


def scanner_of(slide: SlideState) -> str | None:
    return slide.entry.details.scanner or Scan.reading(lambda scan: scan.scanner)(slide)
