"""Train a segmenter on a stain's annotations.

Outlines of glomeruli and compartments adapt the tissue model. Finer structures need finer pixels,
so they train Lee's DeepLabV3+, and the tissue model goes on giving what that one was not shown.
"""

import functools
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import shapely
import torch

from renal_assets.errors import BadInputError, NothingToFitError, StudyError
from renal_assets.imaging import classes
from renal_assets.imaging.agreement import agreement_of, tally
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.training_slides import COMPLETE, IGNORE, TrainingSet, TrainingSlide
from renal_assets.methods.common.encoders import all_cores, network_for
from renal_assets.methods.common.pixels import shared_slide
from renal_assets.methods.slides.outputs import Colours, Scan
from renal_assets.methods.slides.placement import outlines_of
from renal_assets.methods.slides.scan import mask_of
from renal_assets.methods.structures.segmenter import (
    TISSUE_PREFIX,
    TISSUE_SIZES,
    segment,
    shipped_tissue_model,
)
from renal_assets.networks import deeplab
from renal_assets.networks.pixel_classifier import PixelClassifier
from renal_assets.networks.pixel_training import Batch, train
from renal_assets.networks.tissue_network import TissueNetwork
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.models import Model
from renal_assets.steps.inventory import published_inventory
from renal_assets.steps.state import SlideState
from renal_assets.study.folder import Study
from renal_assets.study.identifiers import IdMatcher

_LOG = logging.getLogger(__name__)
_BATCH, _CROP = 8, 160
_GLOMERULUS_MPP, _STRUCTURE_MPP = 4.0, 1.0
_LEARNED = (*classes.STRUCTURES, *classes.REGIONS)


@dataclass(frozen=True)
class _Annotated:
    state: SlideState
    mask: SlideMask
    shapes: dict[str, list[shapely.Geometry]]

    @functools.cached_property
    def for_training(self) -> TrainingSlide:
        slide = self.state
        reader = functools.partial(shared_slide, slide.file)
        glass, stain = Colours.of(slide).glass, slide.entry.details.stain
        return TrainingSlide(reader, self.mask, glass, self.shapes, stain)


def _annotated(slide: SlideState) -> _Annotated:
    mask, drawn = mask_of(slide), outlines_of(slide).shapes
    shapes = {n: [g for g in shapely.get_parts(own) if g.area] for n, own in drawn.items()}
    if slide.study.settings.segmenter.complete:
        shapes[COMPLETE] = [mask.frame]
    # A point says that a glomerulus is there, but not how far it reaches.
    marks = shapely.get_parts([g for name in classes.GLOMERULI for g in drawn.get(name, ())])
    reach = slide.study.settings.glomeruli.point_um / Scan.of(slide).mpp
    shapes[IGNORE] = shapes.get(IGNORE, []) + [m.buffer(reach) for m in marks if not m.area]
    return _Annotated(slide, mask, {name: own for name, own in shapes.items() if own})


def train_segmenter(study: Study, slides: Sequence[SlideState], folder: Path) -> Model:
    """The model's metrics are those of the patients whom it was not trained on."""
    settings, shipped = study.settings.segmenter, shipped_tissue_model()
    outlined = [s for s in slides if any(map(s.entry.outlined, (*_LEARNED, COMPLETE)))]
    annotated = [_annotated(slide) for slide in outlined if not slide.entry.is_only_crops]
    annotated = [one for one in annotated if one.shapes.keys() - {IGNORE}]
    if not any(name in _LEARNED for one in annotated for name in one.shapes):
        raise NothingToFitError("No slide has outlines of a structure to learn from.")
    training, held_out = _split(annotated, study)
    drawn = {name for one in training for name in one.shapes}
    structures = [name for name in classes.STRUCTURES[1:] if name in drawn]
    has_regions, is_fine = (
        bool(drawn & set(classes.REGIONS)),
        bool(drawn & set(classes.OTHER_STRUCTURES)),
    )
    if not (drawn & {COMPLETE, "other", "interstitium"} if structures else has_regions):
        raise BadInputError(
            "The training patients' outlines do not show both a structure and what is none. "
            "Outline a fully annotated area with the class Complete, or if the slides are "
            "annotated throughout, set complete = true under [segmenter] in study.toml."
        )
    recipe = settings.model_dump(include={"steps", "complete", "start_from"})
    recipe["seed"], arrays, facts = study.settings.seed, dict(shipped.arrays), dict(shipped.facts)
    wants_deeplab = settings.start_from == "imagenet" or study.settings.encoder.from_segmenter
    if structures and (is_fine or wants_deeplab or settings.mpp):
        mpp = settings.mpp or (_STRUCTURE_MPP if is_fine else _GLOMERULUS_MPP)
        facts |= {"classes": ["other", *structures], "mpp": mpp}
        recipe |= {key: facts[key] for key in ("classes", "mpp")}
        arrays |= _new_deeplab(study, training, recipe)
    if has_regions or "classes" not in recipe:
        arrays |= _adapted(study, training, recipe, shipped)
    safetensors.numpy.save_file(arrays, weights := folder / "weights")
    counts = Counter[tuple[str, str]]()
    for number, one in enumerate(held_out, start=1):
        _LOG.info("segmenter: testing on slide %d of %d", number, len(held_out))
        found = segment(one.state, weights, facts).shapes
        counts += tally(one.shapes, found, drawn, one.mask, Scan.of(one.state).pixel_size)
    weights.unlink()
    metrics = agreement_of(counts) | {"n_tested_slides": len(held_out)}
    digests = [one.state.digest for one in training]
    return Model(arrays, facts | {"training": recipe, "metrics": metrics, "slides": digests})


def _split(slides: list[_Annotated], study: Study) -> tuple[list[_Annotated], list[_Annotated]]:
    """A fifth of the patients is held out, or those that the settings name."""
    owners = [one.state.entry.details.patient_id or one.state.slide_id for one in slides]
    patients, named = list(dict.fromkeys(owners)), study.settings.segmenter.test_patients
    inventory = published_inventory(study)
    known = IdMatcher(
        e.details.patient_id or name for name, e in (inventory.slides if inventory else {}).items()
    )
    for number, patient in enumerate(named, start=1):
        if not known.match(patient):
            raise StudyError(
                f"study.toml: number {number} of test_patients is no patient of this study."
            )
    tested = {IdMatcher(patients).match(patient) for patient in named} - {None}
    if not tested:
        count = min(len(patients) - 1, max(1, round(len(patients) / 5)))
        tested = set(
            np.random.default_rng(study.settings.seed).permutation(patients)[:count].tolist()
        )
    pairs = list(zip(slides, owners, strict=True))
    training = [one for one, owner in pairs if owner not in tested]
    return training, [one for one, owner in pairs if owner in tested]


def _new_deeplab(study: Study, slides: list[_Annotated], recipe: dict[str, Any]) -> dict[str, Any]:
    torch.manual_seed(recipe["seed"])
    network = deeplab.DeepLab((len(recipe["classes"]),))
    network.backbone.load_state_dict(network_for(deeplab.BACKBONE, None).state_dict())
    own = [one.for_training for one in slides]
    examples = TrainingSet(own, [recipe["classes"]], recipe["mpp"], recipe["seed"])
    _train(study, network, lambda step: examples.batch(step, _BATCH, _CROP), slides, recipe)
    return network.arrays()


def _adapted(
    study: Study, slides: list[_Annotated], recipe: dict[str, Any], shipped: Model
) -> dict[str, Any]:
    network = TissueNetwork(TISSUE_SIZES).with_weights(shipped.arrays, TISSUE_PREFIX)
    own = [one.for_training for one in slides]
    examples = TrainingSet(own, classes.TISSUE_HEADS, shipped.facts["tissue_mpp"], recipe["seed"])
    _train(study, network, examples.tissue_batch, slides, recipe)
    return network.arrays(TISSUE_PREFIX)


def _train(
    study: Study,
    network: PixelClassifier,
    batch: Callable[[int], Batch],
    slides: list[_Annotated],
    recipe: dict[str, Any],
) -> None:
    states = [one.state for one in slides]
    inputs = [
        (s.fingerprints["slide_scan"], list(map(s.entry.outlined, (*_LEARNED, COMPLETE))))
        for s in states
    ]
    name = fingerprint(type(network).__name__, recipe, inputs)
    checkpoint = states[0].store.root / "checkpoints" / f"{name}.npz"
    checkpoint.parent.mkdir(exist_ok=True)
    network.on(all_cores(study.settings.compute.device))
    train(network, batch, recipe["steps"], checkpoint, adapting=isinstance(network, TissueNetwork))
