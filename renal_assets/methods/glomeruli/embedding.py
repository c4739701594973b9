"""Embed glomeruli, by the pretrained network or as a model has trained it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from renal_assets.clustering.space import Rows
from renal_assets.imaging.crops import TURNS, views
from renal_assets.imaging.readers import Pixels
from renal_assets.methods.common.encoder_settings import glomerulus_encoder
from renal_assets.methods.common.encoders import EncoderSpec, pin_encoder
from renal_assets.methods.common.pixels import ask_a_worker, map_blocks
from renal_assets.methods.structures.outputs import Structures
from renal_assets.results.models import Model, ModelShelf
from renal_assets.results.store import Receipt
from renal_assets.results.tile_store import open_tiles, rows_of, write_embeddings
from renal_assets.steps.records import COMPUTED_ON
from renal_assets.steps.state import SlideState
from renal_assets.study.folder import Study

_BLOCK = 4


def encoder_of(slide: SlideState, tuned: str | None = None) -> EncoderSpec:
    """The pretrained network, or the same as the glomerulus model `tuned` has trained it."""
    study, size = slide.study, slide.model("glomerulus_encoder").facts["size"]
    encoder = EncoderSpec.of(slide, "glomerulus_encoder", glomerulus_encoder(study), size)
    if tuned and study.settings.glomeruli.trained_convolutions:
        return replace(encoder, tuned=ModelShelf(study.root).require("glomerulus_model", tuned))
    return encoder


def viewer(slide: SlideState, which: range) -> Callable[[Pixels], Pixels]:
    """From a stored crop to those of its views that the network is shown."""
    side, settings = slide.model("glomerulus_encoder").facts["size"], slide.study.settings.glomeruli
    return functools.partial(views, side=side, which=which, surroundings=settings.surroundings)


def embed(
    slide: SlideState, rows: Rows, which: range, tuned: str | None = None
) -> NDArray[np.float32]:
    """(rows, views, features) of some of the slide's glomeruli."""
    return embed_views(slide, rows, viewer(slide, which), encoder_of(slide, tuned))


def embed_views(
    slide: SlideState, rows: Rows, view: Callable[[Pixels], Pixels], encoder: EncoderSpec
) -> NDArray[np.float32]:
    work = functools.partial(_embed_block, slide.result("glomerulus_crops"), encoder, view)
    return map_blocks(work, rows, _BLOCK, slide.study.settings.compute.scheduler)


def _embed_block(
    folder: Path, encoder: EncoderSpec, view: Callable[[Pixels], Pixels], _start: int, rows: Rows
) -> NDArray[np.float32]:
    shown = np.array([view(crop) for crop in rows_of(open_tiles(folder), rows)])
    return encoder.embed(np.concatenate(shown)).reshape(*shown.shape[:2], -1)


def pin_glomerulus_encoder(study: Study, _slides: Sequence[SlideState], _folder: Path) -> Model:
    return pin_encoder(study, glomerulus_encoder(study), study.settings.glomeruli.size)


def embed_all(slide: SlideState, tuned: str | None = None) -> Any:
    which = range(TURNS if slide.study.settings.glomeruli.average_turns else 1)
    return embed(slide, np.arange(Structures.of(slide).n_glomeruli), which, tuned)


def store_embeddings(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    embeddings = embed_all(slide)
    write_embeddings(folders["glomerulus_embeddings"], embeddings)
    where = ask_a_worker(encoder_of(slide).computed_on, slide.study.settings.compute.scheduler)
    facts = {"n_glomeruli": len(embeddings), COMPUTED_ON: where}
    return {"glomerulus_embeddings": Receipt(facts=facts)}
