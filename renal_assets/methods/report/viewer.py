"""A slide's tissue as a pyramid of JPEG tiles."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from renal_assets.imaging.pictures import load_picture, save_picture
from renal_assets.imaging.pyramid import TILE, Pyramid
from renal_assets.methods.common.pixels import map_blocks, shared_slide
from renal_assets.methods.report.outputs import View
from renal_assets.methods.slides.outputs import Colours, Scan
from renal_assets.methods.slides.scan import mask_of
from renal_assets.results.store import Receipt
from renal_assets.steps.state import SlideFile, SlideState

_BLOCK = 16


def _write_tiles(
    folder: Path, pyramid: Pyramid, file: SlideFile, glass: Any, _start: int, tiles: Any
) -> NDArray[np.int64]:
    def finer(level: int, column: int, row: int) -> Any:
        path = folder / f"{level}_{column}_{row}.jpg"
        return load_picture(path) if path.exists() else None

    for level, column, row in tiles.tolist():
        if level == pyramid.finest:
            picture = pyramid.read(shared_slide(file), column, row)
        else:
            picture = pyramid.shrunk((level, column, row), finer, glass)
        save_picture(folder / f"{level}_{column}_{row}.jpg", picture)
    return np.asarray(tiles)


def draw_view(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    mask, settings = mask_of(slide), slide.study.settings
    across, down = Scan.of(slide).pixel_size
    mpp = max(settings.report.mpp, across, down)
    pyramid = Pyramid(mask.bounds, (mpp / across, mpp / down))
    (folder := folders["slide_view"] / "tiles").mkdir()
    work = functools.partial(_write_tiles, folder, pyramid, slide.file, Colours.of(slide).glass)
    tiles = pyramid.tiles(mask)
    for level in np.unique(tiles[:, 0])[::-1]:
        map_blocks(work, tiles[tiles[:, 0] == level], _BLOCK, settings.compute.scheduler)
    view = {"size": pyramid.size, "finest": pyramid.finest, "tile": TILE, "scale": pyramid.scale}
    return {"slide_view": View(view=view | {"mpp": mpp}).receipt()}
