"""The five most probable glomeruli and patches of each cluster, and where the classifier looks."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from renal_assets.imaging.crops import PATCH, patches
from renal_assets.imaging.pictures import contact_sheet, saliency_pictures, save_picture
from renal_assets.imaging.readers import Pixels
from renal_assets.methods.common.encoders import EncoderSpec, all_cores, pinned_network
from renal_assets.methods.common.pixels import map_blocks
from renal_assets.methods.glomeruli.crops import open_crops
from renal_assets.methods.glomeruli.embedding import encoder_of, viewer
from renal_assets.methods.patches.probabilities import own_patch_encoder, pretrained_encoder
from renal_assets.methods.report.outputs import EXAMPLES, EXPLAINED, example_slides
from renal_assets.methods.structures.outputs import GLOMERULI
from renal_assets.networks.encoder import standardized
from renal_assets.networks.patch_encoder import PatchEncoder
from renal_assets.networks.saliency import Explainer
from renal_assets.results.layout import LOG_PROBABILITIES
from renal_assets.results.store import Receipt
from renal_assets.steps.state import SlideState, StudyState

_LOG = logging.getLogger(__name__)
_TOP = 5


def _explainer(slide: SlideState, method: str) -> Explainer:
    settings, arrays = slide.study.settings, slide.model(EXPLAINED[method][0]).arrays
    device = all_cores(settings.compute.device)
    weight, bias = (torch.tensor(arrays[name], device=device) for name in ("weight", "bias"))
    if method == "patches" and (
        small := own_patch_encoder(slide.study, slide.model("patch_model"))
    ):
        return Explainer(small, small.forward_features, lambda m: m.mean((2, 3)) @ weight.T + bias)
    encoder = _encoder(slide, method)
    network: Any = pinned_network(encoder).to(device)

    def logits_of(images: Pixels) -> NDArray[np.float32]:
        features = map_blocks(lambda _start, block: encoder.embed(block), images, 4, scheduler="")
        return np.asarray(features @ arrays["weight"].T + arrays["bias"])

    return Explainer(
        network,
        lambda images: network.forward_features(standardized(network, images)),
        lambda found: network.forward_head(found) @ weight.T + bias,
        settings.glomeruli.saliency_channels,
        logits_of if encoder.integers else None,
    )


def _encoder(slide: SlideState, method: str) -> EncoderSpec:
    if method == "patches":
        return pretrained_encoder(slide, slide.model("patch_model"))
    return encoder_of(slide, slide.stain.models["glomerulus_model"].model_id)


def _explain(method: str, slides: list[SlideState]) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    """Each example's row, and its image followed by its four maps."""
    explainer = _explainer(slides[0], method)
    is_small = isinstance(explainer.network, PatchEncoder)
    side = PATCH if is_small else _encoder(slides[0], method).tile_size
    logs = [np.load(slide.result(EXPLAINED[method][1]) / LOG_PROBABILITIES) for slide in slides]
    origins = [
        (s, *at) for s, own in zip(slides, logs, strict=True) for at in np.ndindex(own.shape[:2])
    ]
    pooled = np.concatenate([own.reshape(-1, own.shape[2]) for own in logs])
    for cluster, column in enumerate(pooled.T):
        _LOG.info("%s: saliency of cluster %d of %d", method, cluster + 1, pooled.shape[1])
        for rank, index in enumerate(np.argsort(-column, kind="stable")[:_TOP], start=1):
            slide, row, place = origins[index]
            crop = open_crops(slide)[row]
            if method == "patches":
                image = patches(crop, side)[place]
            else:
                image = viewer(slide, range(1))(crop)[0]
            found = {
                "cluster": cluster + 1,
                "rank": rank,
                "slide_id": slide.slide_id,
                "glomerulus_id": GLOMERULI.read(slide.result("structures"))["glomerulus_id"][
                    row
                ].as_py(),
                "patch": place + 1 if method == "patches" else None,
                "probability": float(np.exp(column[index])),
            }
            yield found, saliency_pictures(image, explainer.explain(image, cluster).values())


def explain_clusters(state: StudyState, folder: Path) -> Receipt:
    rows: list[dict[str, Any]] = []
    home = state.store.folder("cluster_examples", state.fingerprints["cluster_examples"])
    (folder / "maps").mkdir()
    for stain, method, slides in example_slides(state):
        sheet: dict[int, list[Any]] = {}
        for row, pictures in _explain(method, slides):
            name = f"maps/{len(rows)}.jpg"
            save_picture(folder / name, np.hstack(pictures))
            path = (home / name).relative_to(state.study.root).as_posix()
            rows.append(row | {"stain": stain, "method": method, "picture": path})
            sheet.setdefault(row["cluster"], []).extend(pictures[:2])
        overview = contact_sheet(list(sheet.values()), numbered=True, side=72)
        save_picture(folder / f"{stain} {method}.jpg", overview)
    EXAMPLES.write_rows(folder, rows)
    return Receipt(facts={"n_examples": len(rows)})
