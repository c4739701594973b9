"""Cut a slide's normalized tiles, or read them from their store."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from renal_assets.clustering.space import Rows
from renal_assets.errors import BadInputError, DamagedRegionError, NotReadyError
from renal_assets.imaging.overview import TileGrid
from renal_assets.imaging.pictures import contact_sheet, save_picture
from renal_assets.imaging.readers import Pixels, open_slide
from renal_assets.methods.common.pixels import close_slides, shared_slide
from renal_assets.methods.slides.colours import Normalizer, normalizer_for
from renal_assets.methods.slides.scan import mask_of
from renal_assets.methods.structures.shapes import cortex_of
from renal_assets.methods.words.outputs import GRID, TileCounts, why_too_coarse
from renal_assets.results.layout import BEFORE_AND_AFTER
from renal_assets.results.tile_store import open_tiles, rows_of
from renal_assets.steps.inventory import is_unchanged
from renal_assets.steps.state import SlideFile, SlideState


@dataclass(frozen=True)
class TileSource:
    """How to cut normalized tiles from a slide. Light enough to send to a worker."""

    file: SlideFile
    size: int
    mpp: float
    normalizer: Normalizer

    def cut(self, corners: NDArray[np.int64]) -> tuple[Pixels, NDArray[np.bool_]]:
        """The tiles, and which of them could be read. The others are black."""
        slide = shared_slide(self.file)
        tiles = np.zeros((len(corners), self.size, self.size, 3), np.uint8)
        readable = np.ones(len(corners), bool)
        for index, (x, y) in enumerate(corners.tolist()):
            try:
                tiles[index] = self.normalizer.transform(slide.read(x, y, self.size, self.mpp))
            except DamagedRegionError:
                readable[index] = False
        return tiles, readable


def tile_grid(slide: SlideState) -> TileGrid:
    tiles = slide.study.settings.tiles
    with open_slide(slide.file.path, slide.file.mpp) as reader:
        if cause := why_too_coarse(max(reader.mpp), tiles.mpp):
            raise BadInputError(cause)
        extent = reader.extent(tiles.size, tiles.mpp)
    grid = mask_of(slide).grid(*extent, tiles.min_tissue)
    if not len(grid):
        raise BadInputError(
            f"No tile of {tiles.size * tiles.mpp:g} µm holds enough tissue. For fragments this "
            "small, lower [tiles] size or min_tissue in study.toml."
        )
    return grid


def tile_source(slide: SlideState) -> TileSource:
    tiles = slide.study.settings.tiles
    return TileSource(slide.file, tiles.size, tiles.mpp, normalizer_for(slide, tiles.normalizer))


def is_lossless(slide: SlideState) -> bool:
    return TileCounts.of(slide).kept == "lossless"


def read_tiles(slide: SlideState, rows: Rows) -> Pixels:
    """Some normalized tiles by their index, exactly: from the slide, unless they are stored so."""
    folder = slide.result("normalized_tiles")
    if is_lossless(slide):
        return rows_of(open_tiles(folder), rows)
    if not is_unchanged(slide.study, slide.entry):
        raise NotReadyError("The slide's file has changed since slide_inventory saw it.")
    tiles, _ = tile_source(slide).cut(TileGrid.load(folder / GRID).corners[rows])
    close_slides()
    return tiles


def draw_examples(source: TileSource, corners: NDArray[np.int64], folder: Path) -> None:
    chosen = sorted({len(corners) * (2 * eighth + 1) // 16 for eighth in range(8)})
    with open_slide(source.file.path, source.file.mpp) as reader:
        before = [reader.read(x, y, source.size, source.mpp) for x, y in corners[chosen].tolist()]
    after = [source.normalizer.transform(tile) for tile in before]
    save_picture(folder / BEFORE_AND_AFTER, contact_sheet([before, after]))


def counted_tiles(slide: SlideState) -> tuple[TileGrid, NDArray[np.intp]]:
    """The slide's tiles, and the indices of those that count."""
    grid = TileGrid.load(slide.result("normalized_tiles") / GRID)
    cortex = cortex_of(slide)
    return grid, np.flatnonzero(grid.readable & (cortex is None or grid.mostly_inside(cortex)))
