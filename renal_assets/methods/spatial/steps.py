"""How a biopsy's words clump and border one another."""

from typing import TYPE_CHECKING

from renal_assets.steps.declarations import Scoring, SlideAsset, SlideStep
from renal_assets.steps.deferred import deferred

if TYPE_CHECKING:
    from renal_assets.methods.spatial import neighbours
else:
    [neighbours] = deferred(__package__, "neighbours")


WORD_NEIGHBOURS = SlideStep(
    assets=(
        SlideAsset(
            name="word_neighbours",
            description="How many edges the tiles of each pair of words share.",
            group="words",
            needs=("tile_words",),
            methods=("spatial",),
            scoring=Scoring("spatial", "visual_dictionary", neighbours.pool),
        ),
    ),
    run=neighbours.count_edges,
)
