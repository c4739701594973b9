"""Morphometry, as the report tells of it."""

from collections.abc import Iterator

from renal_assets.report.descriptions import TISSUE_MODEL, Description, StainSummary


def _sentences(stain: StainSummary) -> Iterator[str]:
    yield "Glomeruli were counted and measured on one serial section of each core."
    if "scarred_share" in stain.features:
        yield (
            "The scarred share was the area of cortex with atrophic or lost tubules over that of "
            f"all cortex, as classed by {TISSUE_MODEL} wherever no outline said otherwise."
        )


DESCRIPTION = Description(
    "Morphometry",
    "Measured on one section of each core. The sclerosed share is of all glomeruli. The "
    "scarred share is of the cortex, and is no IFTA grade: unless you outline the scars, it "
    "misses most mild and moderate scarring, above all in PAS and silver. Cortex area is in "
    "mm², density is per mm², and a glomerulus's area is in µm².",
    _sentences,
)
