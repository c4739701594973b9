"""Spatial scores, as the report tells of them."""

from collections.abc import Iterator

from renal_assets.features import numbers_in
from renal_assets.report.descriptions import Description, StainSummary


def _sentences(_stain: StainSummary) -> Iterator[str]:
    yield (
        "From the edges that tiles shared we scored the mean run of one word, each word's "
        "clumping (Cohen's kappa between neighbours), and the enrichment of the commonest "
        "borders."
    )


def _title(feature: str) -> str:
    words = " and ".join(map(str, numbers_in(feature)))
    titles = {"same": "Same-word patch size", "border": f"Border of words {words}"}
    return titles.get(feature.split("_")[0], f"Clumping of word {words}" if words else "Clumping")


DESCRIPTION = Description(
    "Spatial scores",
    "Clumping is how often neighbouring tiles are one word: 0 by chance, 1 always. A border "
    "is log2 of how much more often two words meet than by chance. The patch size is how far "
    "a straight line stays on one word, in µm.",
    _sentences,
    feature_title=_title,
)
