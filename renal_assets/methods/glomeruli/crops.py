"""Each glomerulus cut out, normalized and trimmed."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from renal_assets.imaging.crops import CROP, all_resized, patches, resized, trimmed, white_share
from renal_assets.imaging.glomeruli import square_about
from renal_assets.imaging.pictures import contact_sheet, save_picture
from renal_assets.imaging.readers import Pixels, read_picture
from renal_assets.methods.common.pixels import map_blocks, shared_slide
from renal_assets.methods.slides.colours import Normalizer, normalizer_for
from renal_assets.methods.slides.outputs import Scan
from renal_assets.methods.structures.outputs import GLOMERULI
from renal_assets.results.layout import BEFORE_AND_AFTER, SMALL_CROP_SIDE, SMALL_CROPS
from renal_assets.results.store import Receipt
from renal_assets.results.tile_store import create_tiles, open_tiles, store_tiles
from renal_assets.steps.inventory import crop_paths
from renal_assets.steps.state import SlideFile, SlideState

_WHITE, _BLOCK = "white.npy", 8


def open_crops(slide: SlideState) -> Any:
    return open_tiles(slide.result("glomerulus_crops"))


def white_shares(slide: SlideState) -> NDArray[np.float64]:
    """(glomeruli, 16): the share of each patch that is white."""
    return np.asarray(np.load(slide.result("glomerulus_crops") / _WHITE))


def _read_box(file: SlideFile, box: NDArray[np.int64]) -> Pixels:
    return shared_slide(file).read_box(tuple(box.tolist()), (CROP, CROP))


def _cut_block(
    folder: Path, read: Callable[[Any], Pixels], normalizer: Normalizer, start: int, sources: Any
) -> NDArray[np.float64]:
    block = all_resized((trimmed(normalizer.transform(read(one))) for one in sources), CROP)
    store_tiles(folder, start, block)
    for index, crop in enumerate(block, start):
        save_picture(folder / SMALL_CROPS / f"{index}.jpg", resized(crop, SMALL_CROP_SIDE))
    return np.array([white_share(patches(crop)) for crop in block])


def cut_crops(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    folder, entry, settings = folders["glomerulus_crops"], slide.entry, slide.study.settings
    read: Callable[[Any], Pixels] = read_picture
    if entry.crops:
        sources = np.array(crop_paths(slide.study, entry.crops))
    else:
        outlines = shapely.from_wkt(
            GLOMERULI.read(slide.result("structures"))["outline"].to_pylist()
        )
        mpp, point_um = Scan.of(slide).pixel_size, settings.glomeruli.point_um
        sources = np.array([square_about(outline, mpp, point_um) for outline in outlines])
        read = functools.partial(_read_box, slide.file)
    create_tiles(folder, len(sources), CROP, _BLOCK, None)
    (folder / SMALL_CROPS).mkdir()
    normalizer = normalizer_for(slide, settings.glomeruli.normalizer)
    cut = functools.partial(_cut_block, folder, read, normalizer)
    np.save(folder / _WHITE, map_blocks(cut, sources, _BLOCK, settings.compute.scheduler))
    if entry.crops:
        crop_paths(slide.study, entry.crops)  # that they did not change meanwhile
    before = [resized(read(source), CROP) for source in sources[:4]]
    save_picture(folder / BEFORE_AND_AFTER, contact_sheet([before, list(open_tiles(folder)[:4])]))
    return {"glomerulus_crops": Receipt(facts={"n_glomeruli": len(sources)})}
