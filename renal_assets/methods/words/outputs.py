"""The table and records of tiles and words."""

from renal_assets.results.tables import Table
from renal_assets.steps.records import ClusterSums, Record

_MAX_UPSAMPLING = 1.1
GRID = "grid.npz"
BLOCKS = "blocks.npz"
TILES = Table(
    "tiles",
    "A row per tile that counts: on tissue, and inside the cortex where that is known.",
    {
        "x": ("INTEGER", "Left edge, in level-0 pixels of the slide."),
        "y": ("INTEGER", "Top edge, in level-0 pixels of the slide."),
        "size": ("INTEGER", "Width in level-0 pixels."),
        "height": ("INTEGER", "Height in level-0 pixels: size, unless pixels are not square."),
        "tissue_fraction": ("DOUBLE", "Share of the tile that is tissue, lumens included."),
        "word": ("INTEGER", "The nearest visual word, from 1. Word 3 is feature word_03."),
        "distance": (
            "DOUBLE",
            "To that word's centre, in the dictionary's space; small is typical.",
        ),
        "model_id": ("VARCHAR", "The visual dictionary."),
        "tile_index": ("INTEGER", "The tile's row in the slide's Zarr stores, from 0."),
    },
)


class TileCounts(Record):
    """All of a slide's tiles, counted or not. `kept` is [tiles] keep as it was then."""

    asset = "normalized_tiles"
    n_tiles: int
    n_damaged: int
    kept: str
    bytes_per_tile: int


class WordCounts(ClusterSums):
    asset = "tile_words"


def why_too_coarse(mpp: float, wanted: float) -> str | None:
    if mpp <= wanted * _MAX_UPSAMPLING:
        return None
    return (
        f"The slide has {mpp:.3g} µm per pixel, coarser than the {wanted:g} that the tiles ask "
        "for. "
        "Raise [tiles] mpp in study.toml, or correct the mpp column of slides.csv."
    )
