"""Each glomerulus's probability of each cluster."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from renal_assets.clustering.familiarity import Familiarity
from renal_assets.methods.glomeruli.embedding import embed_all
from renal_assets.methods.glomeruli.outputs import GLOMERULUS_TABLE
from renal_assets.methods.slides.colours import hue_drift
from renal_assets.methods.structures.outputs import GLOMERULI
from renal_assets.results.layout import LOG_PROBABILITIES
from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Table
from renal_assets.results.tile_store import open_embeddings
from renal_assets.steps.declarations import UNLIKE_MODEL, numbered
from renal_assets.steps.state import SlideState


def log_probabilities(model: Model, features: NDArray[np.float32]) -> NDArray[np.float64]:
    """(..., clusters) log probabilities of the model's last layer, for (..., features)."""
    logits = features.astype(np.float64) @ model.arrays["weight"].T + model.arrays["bias"]
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


def write_scores(
    slide: SlideState, folder: Path, table: Table, prefix: str, scores: NDArray[np.float64]
) -> Receipt:
    """Store (glomeruli, clusters) scores, and give a receipt that `mean_scoring` can pool."""
    ids = GLOMERULI.read(slide.result("structures"))["glomerulus_id"].to_pylist()
    features = [numbered(prefix, index) for index in range(scores.shape[1])]
    columns = {"glomerulus_id": np.repeat(ids, len(features)), "feature": features * len(ids)}
    table.write(folder, columns | {"score": scores.ravel()})
    sums = {"sums": scores.sum(axis=0).tolist(), "squares": (scores**2).sum(axis=0).tolist()}
    return Receipt(facts={"n_scored": len(ids), **sums})


def score_glomeruli(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    folder, model = folders["glomerulus_scores"], slide.model("glomerulus_model")
    model_id = slide.stain.models["glomerulus_model"].model_id
    features = open_embeddings(slide.result("glomerulus_embeddings"))[:]
    familiar = Familiarity.from_arrays(model.arrays)
    drift = max(familiar.drift(familiar.distances(features.mean(axis=1))), hue_drift(slide))
    if slide.study.settings.glomeruli.trained_convolutions:
        features = embed_all(slide, tuned=model_id)
    by_view = log_probabilities(model, features)
    logs = np.logaddexp.reduce(by_view, axis=1) - np.log(by_view.shape[1])
    np.save(folder / LOG_PROBABILITIES, logs[:, None])
    clusters = {
        "cluster": logs.argmax(axis=1) + 1,
        "probability": np.exp(logs.max(axis=1)),
        "model_id": [model_id] * len(logs),
    }
    GLOMERULI.write(folder, GLOMERULI.read(slide.result("structures")).to_pydict() | clusters)
    receipt = write_scores(slide, folder, GLOMERULUS_TABLE, "cluster", np.exp(logs))
    receipt.facts["drift"], receipt.flags = drift, [UNLIKE_MODEL.flag] * (drift > 1)
    return {"glomerulus_scores": receipt}
