"""How much of a slide's image data may be corrupt."""

from renal_assets.errors import BadInputError

MAX_DAMAGED_SHARE = 0.05


def damaged_share(damaged: float, whole: float) -> float:
    """Of a slide of which this much tissue was left out. Past the limit it fails."""
    if damaged > MAX_DAMAGED_SHARE * whole:
        raise BadInputError(
            f"The image data of {damaged / whole:.0%} of the tissue is damaged, and the limit is "
            f"{MAX_DAMAGED_SHARE:.0%}. Copy the file again, or rescan the slide."
        )
    return damaged / whole if damaged else 0
