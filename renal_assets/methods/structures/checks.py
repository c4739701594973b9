"""The checks of a slide's glomeruli and cortex."""

from typing import TYPE_CHECKING

from renal_assets.deferred import deferred
from renal_assets.methods.structures.outputs import (
    NO_CORTEX,
    OUTLINES_LEFT_OUT,
    UNLIKE_PIECE,
    Region,
    Structures,
)
from renal_assets.steps.checks import Check, Reading, at_least, at_most
from renal_assets.steps.state import SlideState

if TYPE_CHECKING:
    from renal_assets.methods.structures import cortex
else:
    [cortex] = deferred(__package__, "cortex")


def _left_out(slide: SlideState) -> Reading | None:
    if "structures" not in slide.receipts:
        return None
    reasons = OUTLINES_LEFT_OUT.read(slide.result("structures"))["reason"].to_pylist()
    return at_most(len(reasons), 0, " ".join(dict.fromkeys(reasons)))


def _unmarked(found: Structures) -> Reading | None:
    return at_most(found.n_unmarked, max(2, (n - 1) // 2)) if (n := found.n_marked) else None


def _unmarked_sclerosed(found: Structures) -> Reading | None:
    n = found.n_marked
    return at_most(found.n_unmarked_sclerosed, max(1, (n - 1) // 10)) if n else None


def _has_cortex(slide: SlideState) -> Reading | None:
    return at_least(not slide.lacks("cortex"), 1) if "cortex" in slide.receipts else None


CHECKS: tuple[Check[SlideState], ...] = (
    Check(
        "outlines_usable",
        "outlines_left_out",
        "Outlines of glomeruli that cannot be used.",
        "The table outlines_left_out says where they are, and why.",
        _left_out,
        needs=("structures",),
    ),
    Check(
        "all_marked",
        "more_glomeruli_found",
        "Glomeruli that the tissue model finds and the outlines lack.",
        "Only the marked ones count. Mark the rest, or set [segmenter] add_to_annotations.",
        Structures.reading(_unmarked),
    ),
    Check(
        "sclerosis_marked",
        "sclerosis_unmarked",
        "Sclerosed glomeruli that the tissue model finds, where none is marked so.",
        "The sclerosed share would be too low. Give such outlines the class Sclerosed glomerulus.",
        Structures.reading(_unmarked_sclerosed),
    ),
    Check(
        "enough_glomeruli",
        "few_glomeruli",
        "Glomeruli in one section of each core.",
        "The scores of so few are uncertain, as their intervals show.",
        Structures.reading(lambda found: at_least(found.n_counted, 8)),
    ),
    Check(
        "has_cortex",
        NO_CORTEX,
        "1 if there is kidney cortex on the slide.",
        "The slide gives no scores. If it has cortex, outline that with the class Cortex.",
        _has_cortex,
        needs=("cortex",),
    ),
    Check(
        "cortex_found",
        "cortex_missed",
        "The share of glomeruli that lie where the tissue model saw no cortex.",
        "It has probably missed cortex. Outline that with the class Cortex.",
        Region.reading(lambda r: None if r.missed_share is None else at_most(r.missed_share, 0.5)),
    ),
    Check(
        "pieces_alike",
        UNLIKE_PIECE,
        "The widest difference between the pieces of cortex.",
        "One may be a control, which would be counted. Outline it with the class Ignore.",
        cortex.compare_pieces,
    ),
)
