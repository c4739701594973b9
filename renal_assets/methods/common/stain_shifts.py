"""Embed a sample's images as other labs would have prepared them."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from renal_assets.clustering.space import Observations, Rows
from renal_assets.imaging.readers import Pixels
from renal_assets.imaging.variation import prepared_otherwise
from renal_assets.methods.common.encoders import EncoderSpec
from renal_assets.methods.common.pixels import map_blocks
from renal_assets.methods.common.sampling import Sample, patient_numbers, slide_numbers, thinned
from renal_assets.steps.state import SlideState

_SHIFTED_IMAGES, _BLOCK = 500, 16


def observe(
    sample: Sample,
    embeddings: NDArray[np.float32],
    damping: float,
    read: Callable[[SlideState, Rows], Pixels],
    encoder: EncoderSpec,
    view: Callable[[Pixels], Pixels] = np.asarray,
) -> Observations:
    """The sample's `embeddings`, with how other labs would move some, if that is to be damped.

    They are (rows, features), or (rows, views, features) with the first as seen through `view`.
    """
    by_view = embeddings.reshape(len(embeddings), -1, embeddings.shape[-1])
    shifted, chosen = thinned(sample, _SHIFTED_IMAGES if damping else 0)
    shifts = -by_view[shifted, 0]
    if chosen:
        images = np.concatenate([read(slide, rows) for slide, rows in chosen])
        work = functools.partial(_embed_block, encoder, view)
        shifts += map_blocks(work, images, _BLOCK, sample[0][0].study.settings.compute.scheduler)
    owners = patient_numbers(sample), slide_numbers(sample)
    return Observations(by_view.mean(axis=1), *owners, shifted, shifts)


def _embed_block(
    encoder: EncoderSpec, view: Callable[[Pixels], Pixels], start: int, images: Pixels
) -> NDArray[np.float32]:
    changed = [view(prepared_otherwise(image, lab)) for lab, image in enumerate(images, start)]
    return encoder.embed(np.reshape(changed, (-1, *changed[0].shape[-3:])))
