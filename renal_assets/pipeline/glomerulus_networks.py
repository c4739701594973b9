"""Embed glomeruli, cluster them, and teach the network those clusters."""

import functools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from renal_assets.errors import StudyError
from renal_assets.imaging.crops import VIEWS, views
from renal_assets.imaging.readers import Pixels
from renal_assets.networks.fine_tuning import Activations, FineTuned
from renal_assets.networks.training import Head, Trainer
from renal_assets.pipeline.classifiers import require_enough, rows_within, teach
from renal_assets.pipeline.encoders import TUNED, EncoderSpec, all_cores, pinned_network
from renal_assets.pipeline.pixels import map_blocks
from renal_assets.pipeline.sampling import Rows, Sample, sample_rows
from renal_assets.pipeline.state import SlideState
from renal_assets.pipeline.steps.crops import open_crops, white_shares
from renal_assets.pipeline.steps.encoder import glomerulus_encoder, weights_path
from renal_assets.results.models import Model, ModelShelf
from renal_assets.results.tile_store import open_embeddings, open_tiles
from renal_assets.study.folder import Study

_LOG = logging.getLogger(__name__)
MIN_GLOMERULI = 50
_BLOCK, _DROPOUT = 4, 0.2


def encoder_of(slide: SlideState, tuned: bool = False) -> EncoderSpec:
    """The pretrained network, or if `tuned`, the same as the glomerulus model has trained it."""
    study, pin = slide.study, slide.model("glomerulus_encoder").facts
    encoder, file = glomerulus_encoder(study), None
    if tuned and study.settings.glomeruli.trained_convolutions:
        model_id = slide.stain.models["glomerulus_model"].model_id
        file = ModelShelf(study.root).require("glomerulus_model", model_id)
    weights, device = weights_path(study, encoder.weights), study.settings.compute.device
    return EncoderSpec(encoder.name, weights, pin["checksum"], device, pin["size"], file)


def viewer(slide: SlideState, which: range) -> Callable[[Pixels], Pixels]:
    """From a stored crop to those of its views that the network is shown."""
    side, settings = slide.model("glomerulus_encoder").facts["size"], slide.study.settings.glomeruli
    return functools.partial(views, side=side, which=which, surroundings=settings.surroundings)


def embed(slide: SlideState, rows: Rows, which: range, tuned: bool = False) -> NDArray[np.float32]:
    """(rows, views, features) of some of the slide's glomeruli."""
    work = functools.partial(
        _embed_block,
        slide.result("glomerulus_crops"),
        encoder_of(slide, tuned),
        viewer(slide, which),
    )
    return map_blocks(work, rows, _BLOCK, slide.study.settings.compute.scheduler)


def _embed_block(
    folder: Path, encoder: EncoderSpec, view: Callable[[Pixels], Pixels], _start: int, rows: Rows
) -> NDArray[np.float32]:
    crops = open_tiles(folder).oindex[rows]
    return np.array([encoder.embed(view(crop)) for crop in crops])


def fit_glomeruli(study: Study, slides: Sequence[SlideState], _folder: Path) -> Model:
    from renal_assets.clustering.phenotypes import find_phenotypes

    settings = study.settings.glomeruli
    eligible = [rows_within(white_shares(slide).mean(axis=1), study) for slide in slides]
    sample = sample_rows(slides, eligible, settings.sample, study.settings.seed)
    require_enough(sample, max(MIN_GLOMERULI, 5 * (settings.k or 0)), "glomeruli")
    stored = np.concatenate(
        [
            open_embeddings(slide.result("glomerulus_embeddings")).oindex[rows]
            for slide, rows in sample
        ]
    )
    options = settings.model_dump(include={"k", "dimensions", "per_cluster", "restarts"})
    found = find_phenotypes(stored.mean(axis=1), random_state=study.settings.seed, **options)
    arrays, metrics = _classifier(study, sample, stored, found.labels)
    arrays |= {"layout": found.layout, "labels": found.labels, "bic": found.bic.to_numpy()}
    facts = {
        "k": len(arrays["bias"]),
        "metrics": metrics | {"family": found.family, "restart_agreement": found.agreement},
        "bic_components": found.bic.index.tolist(),
    }
    return Model(arrays, facts)


def _classifier(
    study: Study, sample: Sample, stored: NDArray[np.float32], labels: Rows
) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    device, turns = all_cores(study.settings.compute.device), stored.shape[1]
    convolutions = study.settings.glomeruli.trained_convolutions
    trainer = functools.partial(
        Trainer,
        labels=labels,
        device=device,
        seed=study.settings.seed,
        views=VIEWS,
        name="glomeruli",
    )

    def new_head() -> Head:
        return Head(torch.from_numpy(stored).flatten(0, 1), int(labels.max()) + 1, _DROPOUT)

    if not convolutions:
        others = []
        for number, (slide, rows) in enumerate(sample, start=1):
            _LOG.info("glomeruli: further views, slide %d of %d", number, len(sample))
            others.append(embed(slide, rows, range(turns, VIEWS)))
        inputs = Activations([np.concatenate([stored, np.concatenate(others)], axis=1)])
        head, metrics = teach(study, sample, trainer(inputs), new_head, turns)
        return dict(head.arrays()), metrics
    encoder = encoder_of(sample[0][0])
    network = pinned_network(encoder)

    def new_network() -> FineTuned:
        try:
            return FineTuned(network, convolutions, new_head())
        except (ValueError, TypeError, RuntimeError) as error:
            raise StudyError(
                f"{encoder.name} cannot be fine-tuned so: {error} "
                "Lower trained_convolutions under [glomeruli] in study.toml, to 0 if need be."
            ) from error

    crops = (
        store[row]
        for slide, rows in sample
        for store in [open_crops(slide)]
        for row in rows.tolist()
    )
    stacks = map(viewer(sample[0][0], range(VIEWS)), crops)
    with sample[0][0].store.draft() as scratch:
        inputs = new_network().cache(stacks, len(labels), scratch, device)
        tuned, metrics = teach(
            study, sample, trainer(inputs, batch=32, rate=1e-4), new_network, turns
        )
    weights = {TUNED + name: array for name, array in tuned.trained_weights().items()}
    return tuned.head.arrays() | weights, metrics
