"""Embed a glomerulus's patches, and give each its probability of each cluster."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from renal_assets.imaging.crops import PATCH, all_resized, patches
from renal_assets.imaging.readers import Pixels
from renal_assets.methods.common.encoders import TUNED, EncoderSpec, all_cores
from renal_assets.methods.common.pixels import map_blocks
from renal_assets.methods.glomeruli.crops import open_crops
from renal_assets.methods.glomeruli.embedding import embed_views, encoder_of
from renal_assets.methods.glomeruli.probabilities import log_probabilities, write_scores
from renal_assets.methods.patches.outputs import PATCH_TABLE
from renal_assets.methods.structures.outputs import Structures
from renal_assets.networks.patch_encoder import PatchEncoder
from renal_assets.results.layout import LOG_PROBABILITIES
from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.steps.state import SlideState
from renal_assets.study.folder import Study

_PATCH_BLOCK = 32


def own_patch_encoder(study: Study, model: Model) -> PatchEncoder | None:
    """The small network of a patch model, unless it uses the pretrained one."""
    weights = {
        name.removeprefix(TUNED): torch.tensor(array)
        for name, array in model.arrays.items()
        if name.startswith(TUNED)
    }
    if not weights:
        return None
    (encoder := PatchEncoder()).load_state_dict(weights)
    return encoder.requires_grad_(False).to(all_cores(study.settings.compute.device))


def patch_features(slide: SlideState, model: Model) -> NDArray[np.float32]:
    """(glomeruli, 16, features), as the patch model's last layer takes them."""
    rows = np.arange(Structures.of(slide).n_glomeruli)
    if small := own_patch_encoder(slide.study, model):
        crops = open_crops(slide)
        return np.array([small.transform(patches(crops[row])) for row in rows.tolist()])
    encoder = pretrained_encoder(slide, model)
    return embed_views(slide, rows, functools.partial(patches, side=encoder.tile_size), encoder)


def pretrained_encoder(slide: SlideState, model: Model | None = None) -> EncoderSpec:
    """The glomeruli's, at the size that `model` was fitted at, or that a new one is.

    Enlarging a patch adds no detail, so the default network takes it as it is.
    """
    encoder = encoder_of(slide)
    if model:
        return replace(encoder, tile_size=model.facts.get("size", encoder.tile_size))
    return (
        replace(encoder, tile_size=min(PATCH, encoder.tile_size)) if encoder.integers else encoder
    )


def embed_patches(slide: SlideState, encoder: EncoderSpec, pixels: Pixels) -> NDArray[np.float32]:
    """(patches, features), by the pretrained network."""
    work = functools.partial(_embed_resized, encoder)
    return map_blocks(work, pixels, _PATCH_BLOCK, slide.study.settings.compute.scheduler)


def _embed_resized(encoder: EncoderSpec, _start: int, images: Pixels) -> NDArray[np.float32]:
    return encoder.embed(all_resized(images, encoder.tile_size))


def score_patches(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    folder, model = folders["patch_scores"], slide.model("patch_model")
    logs = log_probabilities(model, patch_features(slide, model))
    np.save(folder / LOG_PROBABILITIES, logs)
    sums = np.exp(logs).sum(axis=1)
    return {"patch_scores": write_scores(slide, folder, PATCH_TABLE, "patch", sums).receipt()}
