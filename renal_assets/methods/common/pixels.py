"""Dask does the pixel work, a block of images to a task."""

import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np
from dask.base import compute
from dask.delayed import delayed
from dask.system import CPU_COUNT
from distributed import Client
from numpy.typing import NDArray

from renal_assets.errors import StudyError
from renal_assets.imaging.readers import SlideReader, open_slide
from renal_assets.methods.common.memory import release_memory
from renal_assets.steps.state import SlideFile

_opening = threading.Lock()


def map_blocks(
    work: Callable[[int, Any], NDArray[Any]], items: NDArray[Any], block: int, scheduler: str
) -> NDArray[Any]:
    """The joined results of `work(start, items[start : start + block])`."""
    task = delayed(functools.partial(_on_one_core, work))
    blocks = [task(start, items[start : start + block]) for start in range(0, len(items), block)]
    try:
        with _scheduler(scheduler) as chosen:
            return np.concatenate(compute(*blocks, scheduler=chosen))
    finally:
        close_slides()
        cv2.setNumThreads(CPU_COUNT)
        release_memory()


def ask_a_worker(question: Callable[[], str], scheduler: str) -> str:
    """On a cluster, the devices are not this machine's."""
    with _scheduler(scheduler) as chosen:
        return str(compute(delayed(question)(), scheduler=chosen)[0])


def _on_one_core(work: Callable[[int, Any], NDArray[Any]], start: int, items: Any) -> NDArray[Any]:
    if cv2.getNumThreads() > 1:
        with _opening:
            cv2.setNumThreads(0)
    return work(start, items)


def shared_slide(file: SlideFile) -> SlideReader:
    """The slide, opened once for all the tasks in this process."""
    with _opening:
        return _cached_slide(file)


def close_slides() -> None:
    _cached_slide.cache_clear()


@functools.lru_cache(maxsize=8)
def _cached_slide(file: SlideFile) -> SlideReader:
    return open_slide(file.path, file.mpp)


@contextmanager
def _scheduler(address: str) -> Iterator[Any]:
    if not address:
        # Our own pool, so that no task is still writing once an error has been raised.
        with ThreadPoolExecutor(CPU_COUNT) as pool:
            try:
                yield pool
            finally:
                pool.shutdown(cancel_futures=True)
        return
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StudyError(f"The [compute] scheduler cannot be reached: {error}") from error
    with client:
        yield client
