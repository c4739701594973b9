"""What morphometry records of a slide."""

from typing import Any

from pydantic import Field

from renal_assets.steps.records import Record

SCLEROSED_SHARE = "sclerosed_share"


class Measures(Record):
    """Sums of counts and areas.

    Attributes:
        measures: Over the sections that stand for their cores on this slide.
        sizes: How many independent points each share is worth.
        pieces: The sums of each piece, unless the segmenter is of format 1.
    """

    asset = "morphometry"
    measures: dict[str, Any]
    sizes: dict[str, Any]
    pieces: dict[str, dict[str, Any]] = Field(default_factory=dict)
