"""Load a stain's segmenter, once per process, and run it over a slide."""

import functools
import threading
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray

from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.segmentation import Segmentation, Shapes
from renal_assets.networks.segmenter import Segmenter
from renal_assets.pipeline.encoders import device_for
from renal_assets.pipeline.pixels import map_blocks, shared_slide
from renal_assets.pipeline.state import SlideState
from renal_assets.pipeline.steps.scan import MASK

_loading = threading.Lock()


def segment(slide: SlideState, weights: Path, classes: list[str], mpp: float) -> Shapes:
    """The structures that the network in the file `weights` finds, in level-0 pixels."""
    mask, compute = SlideMask.load(slide.result("slide_scan") / MASK), slide.study.settings.compute
    origin, scale = np.array(mask.bounds[:2], float), mpp / np.array(slide.facts["pixel_size"])
    plan = Segmentation(classes, mpp, origin, scale, tuple(slide.facts["glass"]))
    source = slide.path, slide.entry.details.mpp, slide.entry.signature
    work = functools.partial(_trace, plan, source, (weights, len(classes), compute.device))
    return plan.join(map_blocks(work, plan.blocks(mask), 1, compute.scheduler))


def _trace(
    plan: Segmentation, source: tuple[Any, ...], model: tuple[Any, ...], _start: int, boxes: Any
) -> NDArray[Any]:
    torch.set_num_threads(1)
    with _loading:
        network = _network(*model)
    return np.array(
        [plan.trace_block(shared_slide(*source), network.probabilities, b) for b in boxes]
    )


@functools.lru_cache(maxsize=2)
def _network(weights: Path, classes: int, device: str) -> Segmenter:
    network = Segmenter(classes).with_weights(safetensors.numpy.load_file(weights))
    return network.on(device_for(device))
