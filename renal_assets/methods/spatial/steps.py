"""How a biopsy's words clump and border one another."""

from typing import TYPE_CHECKING

from renal_assets.deferred import deferred
from renal_assets.methods.spatial.wording import DESCRIPTION
from renal_assets.steps.declarations import Scoring, SlideAsset
from renal_assets.steps.step_list import Method

if TYPE_CHECKING:
    from renal_assets.methods.spatial import neighbours
else:
    [neighbours] = deferred(__package__, "neighbours")


WORD_NEIGHBOURS = SlideAsset(
    name="word_neighbours",
    description="How many edges the tiles of each pair of words share.",
    group="words",
    needs=("tile_words",),
    scoring=Scoring(
        "spatial", "visual_dictionary", neighbours.pool, stems=("clumping", "border_", "same_word_")
    ),
).made_by(neighbours.count_edges)


METHOD = Method(name="spatial", steps=(WORD_NEIGHBOURS,), description=DESCRIPTION)
