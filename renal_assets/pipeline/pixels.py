"""Dask does the pixel work: a task reads, normalizes, stores and embeds one block of tiles."""

import functools
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.base import compute
from dask.delayed import delayed
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from renal_assets.errors import StudyError
from renal_assets.imaging.readers import SlideReader, open_slide
from renal_assets.pipeline.colours import Normalizer
from renal_assets.results.tile_store import open_tiles

if TYPE_CHECKING:
    from renal_assets.pipeline.encoders import EncoderSpec

_MAX_BLOCK, _BLOCK_STEP = 64, 4
_opening = threading.Lock()


@dataclass(frozen=True)
class TileSource:
    """How to cut normalized tiles from a slide. Light enough to send to a worker."""

    path: Path
    signature: str
    slide_mpp: float | None
    size: int
    mpp: float
    normalizer: Normalizer


def block_size(tiles: int) -> int:
    """Equal blocks, as many for each core, and whole batches in each."""
    blocks = CPU_COUNT * math.ceil(tiles / (_MAX_BLOCK * CPU_COUNT))
    return _BLOCK_STEP * math.ceil(tiles / (_BLOCK_STEP * blocks))


def process_tiles(
    folder: Path,
    corners: NDArray[np.int64],
    source: TileSource | None,
    encoder: "EncoderSpec | None",
    scheduler: str,
) -> NDArray[np.float32]:
    """Fill the tile store in `folder` from `source`, or with none read it, and embed its tiles.

    Returns:
        (n, features), with no features if there is no `encoder`.
    """
    block = open_tiles(folder).shards[0]
    return map_blocks(
        functools.partial(_process_block, folder, source, encoder), corners, block, scheduler
    )


def map_blocks(
    work: Callable[[int, Any], NDArray[Any]], items: NDArray[Any], block: int, scheduler: str
) -> NDArray[Any]:
    """The joined results of `work(start, items[start : start + block])`."""
    task = delayed(work)
    blocks = [task(start, items[start : start + block]) for start in range(0, len(items), block)]
    try:
        with _scheduler(scheduler) as chosen:
            return np.concatenate(compute(*blocks, scheduler=chosen))
    finally:
        _cached_slide.cache_clear()


def _process_block(
    folder: Path,
    source: TileSource | None,
    encoder: "EncoderSpec | None",
    start: int,
    corners: NDArray[np.int64],
) -> NDArray[np.float32]:
    rows = slice(start, start + len(corners))
    if source is None:
        tiles = open_tiles(folder)[rows]
    else:
        slide = shared_slide(source.path, source.slide_mpp, source.signature)
        tiles = np.empty((len(corners), source.size, source.size, 3), np.uint8)
        for tile, (x, y) in zip(tiles, corners.tolist(), strict=True):
            tile[:] = source.normalizer.transform(slide.read(x, y, source.size, source.mpp))
        open_tiles(folder, write=True)[rows] = tiles
    return encoder.embed(tiles) if encoder else np.empty((len(corners), 0), np.float32)


def shared_slide(path: Path, mpp: float | None, signature: str) -> SlideReader:
    """The slide, opened once for all the tasks in this process."""
    with _opening:
        return _cached_slide(path, mpp, signature)


@functools.lru_cache(maxsize=16)
def _cached_slide(path: Path, mpp: float | None, _signature: str) -> SlideReader:
    return open_slide(path, mpp)


@contextmanager
def _scheduler(address: str) -> Iterator[Any]:
    if not address:
        # Our own pool, so that no task is still writing once an error has been raised.
        with ThreadPoolExecutor(CPU_COUNT) as pool:
            yield pool
        return
    from distributed import Client

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StudyError(f"The [compute] scheduler cannot be reached: {error}") from error
    with client:
        yield client
