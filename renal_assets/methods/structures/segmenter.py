"""Load a stain's segmenter, once per process, and run it over a slide.

A segmenter is the tissue model, Lee's DeepLabV3+, or both. Its facts give the first's `tissue_mpp`
and the second's `classes` and `mpp`.
"""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import shapely
import torch
from numpy.typing import NDArray

from renal_assets.imaging import segmentation, tissue_map
from renal_assets.imaging.blocks import BlockLayout, Blocks
from renal_assets.imaging.classes import GLOMERULI, STRUCTURES, TISSUE_HEADS
from renal_assets.imaging.damage import damaged_share
from renal_assets.imaging.segmentation import Segmentation, Shapes
from renal_assets.imaging.tissue_map import Find, TissueMap
from renal_assets.methods.common.encoders import device_for
from renal_assets.methods.common.pixels import ask_a_worker, map_blocks, shared_slide
from renal_assets.methods.slides.outputs import Colours, Scan
from renal_assets.methods.slides.scan import mask_of
from renal_assets.methods.structures.outputs import Finds
from renal_assets.methods.structures.shapes import write_shapes
from renal_assets.networks.deeplab import DeepLab
from renal_assets.networks.devices import describe
from renal_assets.networks.pixel_classifier import PixelClassifier
from renal_assets.networks.tissue_network import TissueNetwork
from renal_assets.results.fingerprints import file_digest
from renal_assets.results.models import Model, read_model
from renal_assets.results.store import Receipt
from renal_assets.steps.records import COMPUTED_ON
from renal_assets.steps.state import SlideFile, SlideState
from renal_assets.study.folder import Study

TISSUE_PREFIX = "tissue."
TISSUE_SIZES = tuple(map(len, TISSUE_HEADS))
_loading = threading.Lock()
Reduce = Callable[[NDArray[np.float32], NDArray[np.int64]], Any]
"""Makes what is kept of a block from its probabilities and its box."""


@dataclass
class Segmented:
    """In level-0 pixels. `damaged` is where the image data is corrupt, so nothing was found."""

    shapes: Shapes = field(default_factory=dict)
    confidences: dict[shapely.Polygon, float] = field(default_factory=dict)
    damaged: list[shapely.Polygon] = field(default_factory=list)

    def add_glomeruli(self, finds: list[Find]) -> None:
        """Each takes the place of one that it lies on."""
        centres = shapely.multipoints(shapely.centroid([find.outline for find in finds]))
        for name in GLOMERULI:
            kept = [one for one in self.shapes.get(name, ()) if not one.intersects(centres)]
            self.shapes[name] = kept + [find.outline for find in finds if find.structure == name]
        self.confidences |= {find.outline: find.confidence for find in finds}


def segment(slide: SlideState, weights: Path, facts: Mapping[str, Any]) -> Segmented:
    """What the segmenter in the file `weights` finds. The tissue model gives each class that
    DeepLabV3+ was not trained on."""
    mask, found = mask_of(slide), Segmented()
    compute, trained = slide.study.settings.compute, facts.get("classes", ())

    def blocks_at(layout: BlockLayout, mpp: float) -> Blocks:
        origin, scale = np.array(mask.bounds[:2], float), mpp / np.array(Scan.of(slide).pixel_size)
        return Blocks(layout, mpp, origin, scale, Colours.of(slide).glass)

    def run(blocks: Blocks, reduce: Reduce, *network: Any) -> list[Any]:
        model = _Weights(file_digest(weights), weights), compute.device, *network
        work = functools.partial(_run_block, blocks, reduce, slide.file, model)
        results = map_blocks(work, blocks.boxes(mask), 1, compute.scheduler)
        holes = (hole for result in results for hole in result["holes"])
        found.damaged += [shapely.box(x, y, x + width, y + height) for x, y, width, height in holes]
        return [result["kept"] for result in results]

    if trained:
        plan = Segmentation(trained, blocks_at(segmentation.LAYOUT, facts["mpp"]))
        found.shapes = plan.join(run(plan.blocks, plan.trace_block, DeepLab, (len(trained),), ""))
    if "tissue_mpp" in facts:
        blocks = blocks_at(tissue_map.LAYOUT, facts["tissue_mpp"])
        parts = run(blocks, tissue_map.block_maps, TissueNetwork, TISSUE_SIZES, TISSUE_PREFIX)
        whole = TissueMap.of(blocks, mask, parts)
        finds = whole.finds()
        found.add_glomeruli([find for find in finds if find.structure not in trained])
        found.shapes |= whole.regions(finds)
    return found


def _run_block(
    blocks: Blocks,
    reduce: Reduce,
    file: SlideFile,
    model: tuple[Any, ...],
    _start: int,
    boxes: NDArray[np.int64],
) -> NDArray[Any]:
    torch.set_num_threads(1)
    with _loading:
        network = _network(*model)
    results = []
    for box in boxes:
        image, holes = blocks.read(shared_slide(file), box)
        results.append({"kept": reduce(network.probabilities(image), box), "holes": holes})
    return np.array(results)


@dataclass(frozen=True)
class _Weights:
    digest: str
    path: Path = field(compare=False)


@functools.lru_cache(maxsize=2)
def _network(
    weights: _Weights, device: str, kind: type[PixelClassifier], heads: tuple[int, ...], prefix: str
) -> PixelClassifier:
    network = kind(heads).with_weights(safetensors.numpy.load_file(weights.path), prefix)
    return network.frozen_on(device_for(device))


def shipped_tissue_model() -> Model:
    weights = resources.files("renal_assets.networks") / "tissue_model.safetensors"
    with resources.as_file(weights) as path:
        return read_model(path)


def pin_tissue_model(_study: Study, _slides: Sequence[SlideState], _folder: Path) -> Model:
    """The study keeps a copy, so that a later release's tissue model changes no score."""
    shipped = shipped_tissue_model()
    return Model(shipped.arrays, {"tissue_mpp": shipped.facts["tissue_mpp"]})


def segment_slide(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    facts = slide.model("segmenter").facts
    found = segment(slide, slide.model_file("segmenter"), facts)
    lost = shapely.union_all(found.damaged).area * Scan.of(slide).mpp ** 2 / 1e6
    damaged = damaged_share(lost, max(lost, Scan.of(slide).tissue_mm2))
    write_shapes(folders["segmentation"], found.shapes, found.confidences)
    receipt = Finds(classes=facts.get("classes", []), damaged_share=damaged).receipt()
    receipt.facts |= {f"n_found {n}": len(found.shapes[n]) for n in STRUCTURES if n in found.shapes}
    compute = slide.study.settings.compute
    receipt.facts[COMPUTED_ON] = ask_a_worker(
        functools.partial(describe, compute.device), compute.scheduler
    )
    return {"segmentation": receipt}
