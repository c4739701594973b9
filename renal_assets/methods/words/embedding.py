"""Normalized tiles and their embeddings, made together so that each pixel is decoded once."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from renal_assets.errors import StudyError
from renal_assets.imaging.damage import damaged_share
from renal_assets.imaging.overview import TileGrid
from renal_assets.methods.common.encoder_settings import has_backbone
from renal_assets.methods.common.encoders import TUNED, EncoderSpec, pin_encoder
from renal_assets.methods.common.pixels import ask_a_worker, map_blocks
from renal_assets.methods.words.outputs import GRID, TileCounts
from renal_assets.methods.words.tiles import (
    TileSource,
    draw_examples,
    is_lossless,
    tile_grid,
    tile_source,
)
from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.results.tile_store import create_tiles, open_tiles, store_tiles, write_embeddings
from renal_assets.steps.records import COMPUTED_ON
from renal_assets.steps.state import SlideState
from renal_assets.study.folder import Study

_STEPS = {"lossless": 1, "lossy": 8}
_MAX_BLOCK_PIXELS, _MAX_BLOCK, _BLOCK_STEP = 32 * 256**2, 64, 4


def store_and_embed(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    settings, keep, receipts = slide.study.settings, slide.study.settings.tiles.keep, {}
    new, store, source = folders.get("normalized_tiles"), None, tile_source(slide)
    grid = tile_grid(slide) if new else TileGrid.load(slide.result("normalized_tiles") / GRID)
    block = block_size(len(grid), source.size)
    if new and keep != "none":
        create_tiles(store := new, len(grid), source.size, block, source.mpp, _STEPS[keep])
    elif not new and is_lossless(slide):
        store = slide.result("normalized_tiles")
    encoder = tile_encoder(slide) if "tile_embeddings" in folders else None
    work = functools.partial(_process_block, source if new or not store else None, store, encoder)
    joined = map_blocks(work, grid.corners, block, settings.compute.scheduler)
    embeddings, readable = joined[:, 1:], joined[:, 0] > 0
    if new:
        damaged = int((~readable).sum())
        damaged_share(damaged, len(grid))
        replace(grid, readable=readable).save(new / GRID)
        draw_examples(source, grid.corners[readable], new)
        size = sum(path.stat().st_size for path in new.glob("*.zarr/c/*/*/*/*"))
        receipts["normalized_tiles"] = TileCounts(
            n_tiles=len(grid), n_damaged=damaged, kept=keep, bytes_per_tile=size // len(grid)
        ).receipt()
    elif (grid.readable > readable).any():
        raise OSError("Tiles that could be read before cannot be now")
    if encoder:
        write_embeddings(folders["tile_embeddings"], embeddings)
        facts = {"n_tiles": len(grid), "n_features": embeddings.shape[1]}
        where = ask_a_worker(encoder.computed_on, settings.compute.scheduler)
        receipts["tile_embeddings"] = Receipt(facts=facts | {COMPUTED_ON: where})
    return receipts


def tile_encoder(slide: SlideState) -> EncoderSpec:
    settings = slide.study.settings
    return EncoderSpec.of(slide, "tile_encoder", settings.encoder, settings.tiles.size)


def pin_tile_encoder(study: Study, slides: Sequence[SlideState], _folder: Path) -> Model:
    if not (
        study.settings.encoder.from_segmenter
        and has_backbone(slides[0].stain.models["segmenter"].settings)
    ):
        return pin_encoder(study, study.settings.encoder, None)
    if not study.settings.encoder.name.startswith("resnet18."):
        raise StudyError("from_segmenter needs a resnet18 as [encoder] name in study.toml.")
    arrays = slides[0].model("segmenter").arrays
    backbone = {
        TUNED + n.partition(".")[2]: a for n, a in arrays.items() if n.startswith("backbone.")
    }
    in_floats = study.settings.encoder.model_copy(update={"quantize": False})
    return Model(backbone, pin_encoder(study, in_floats, None).facts)


def block_size(tiles: int, size: int) -> int:
    """Equal blocks, as many for each core, and whole batches in each."""
    most = min(max(_MAX_BLOCK_PIXELS // size**2, _BLOCK_STEP), _MAX_BLOCK)
    blocks = CPU_COUNT * math.ceil(tiles / (most * CPU_COUNT))
    return _BLOCK_STEP * math.ceil(tiles / (_BLOCK_STEP * blocks))


def _process_block(
    source: TileSource | None,
    folder: Path | None,
    encoder: EncoderSpec | None,
    start: int,
    corners: NDArray[np.int64],
) -> NDArray[np.float32]:
    """Cut tiles into any store in `folder`, or with no `source` read that, and embed them.

    Returns:
        (n, 1 + features): whether each could be read, and its features if there is an `encoder`.
    """
    if source:
        tiles, readable = source.cut(corners)
        if folder:
            store_tiles(folder, start, tiles)
    else:
        assert folder
        tiles, readable = (
            open_tiles(folder)[start : start + len(corners)],
            np.ones(len(corners), bool),
        )
    features = [encoder.embed(tiles)] if encoder else []
    return np.column_stack([readable.astype(np.float32), *features])
