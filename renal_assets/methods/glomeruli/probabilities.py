"""Each glomerulus's probability of each cluster."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from renal_assets.clustering.familiarity import Familiarity
from renal_assets.clustering.space import FeatureSpace, directions
from renal_assets.errors import StudyError
from renal_assets.features import numbered
from renal_assets.methods.glomeruli.embedding import embed_all
from renal_assets.methods.glomeruli.outputs import GLOMERULUS_TABLE
from renal_assets.methods.slides.colours import hue_drift
from renal_assets.methods.structures.outputs import GLOMERULI
from renal_assets.results.layout import LOG_PROBABILITIES
from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Table
from renal_assets.results.tile_store import open_embeddings
from renal_assets.steps.records import ClusterSums
from renal_assets.steps.state import SlideState


def log_probabilities(model: Model, features: NDArray[np.float32]) -> NDArray[np.float64]:
    """(..., clusters) log probabilities of the model's last layer, for (..., features)."""
    logits = features.astype(np.float64) @ model.arrays["weight"].T + model.arrays["bias"]
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


def write_scores(
    slide: SlideState, folder: Path, table: Table, prefix: str, scores: NDArray[np.float64]
) -> ClusterSums:
    """Store (glomeruli, clusters) scores."""
    ids = GLOMERULI.read(slide.result("structures"))["glomerulus_id"].to_pylist()
    features = [numbered(prefix, index) for index in range(scores.shape[1])]
    columns = {"glomerulus_id": np.repeat(ids, len(features)), "feature": features * len(ids)}
    table.write(folder, columns | {"score": scores.ravel()})
    sums, squares = scores.sum(axis=0).tolist(), (scores**2).sum(axis=0).tolist()
    return ClusterSums(n_scored=len(ids), sums=sums, squares=squares)


def _averaged_over_views(model: Model, features: NDArray[np.float32]) -> NDArray[np.float64]:
    by_view = log_probabilities(model, features)
    return np.asarray(np.logaddexp.reduce(by_view, axis=1) - np.log(by_view.shape[1]))


def predict(model: Model, embeddings: NDArray[np.float32]) -> NDArray[np.intp]:
    if model.facts["settings"]["trained_convolutions"]:
        raise StudyError("This model has trained convolutions, so it needs the glomeruli's pixels.")
    by_view = embeddings.reshape(len(embeddings), -1, embeddings.shape[-1])
    return np.asarray(_averaged_over_views(model, by_view).argmax(axis=1) + 1)


def transform(model: Model, embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
    if "origin" not in model.arrays:
        raise StudyError(
            "This glomerulus model was fitted by a release that did not keep its space. "
            "`renal refit` fits one that does, and may change the scores."
        )
    means = embeddings.reshape(len(embeddings), -1, embeddings.shape[-1]).mean(axis=1)
    return directions(
        FeatureSpace.from_arrays(model.arrays).transform(means), model.arrays["origin"]
    )


def score_glomeruli(slide: SlideState, folders: Mapping[str, Path]) -> dict[str, Receipt]:
    folder, model = folders["glomerulus_scores"], slide.model("glomerulus_model")
    model_id = slide.stain.models["glomerulus_model"].model_id
    features = open_embeddings(slide.result("glomerulus_embeddings"))[:]
    familiar = Familiarity.from_arrays(model.arrays)
    drift = max(familiar.drift(familiar.distances(features.mean(axis=1))), hue_drift(slide))
    if slide.study.settings.glomeruli.trained_convolutions:
        features = embed_all(slide, tuned=model_id)
    logs = _averaged_over_views(model, features)
    np.save(folder / LOG_PROBABILITIES, logs[:, None])
    clusters = {
        "cluster": logs.argmax(axis=1) + 1,
        "probability": np.exp(logs.max(axis=1)),
        "model_id": [model_id] * len(logs),
    }
    GLOMERULI.write(folder, GLOMERULI.read(slide.result("structures")).to_pydict() | clusters)
    record = write_scores(slide, folder, GLOMERULUS_TABLE, "cluster", np.exp(logs))
    return {"glomerulus_scores": record.model_copy(update={"drift": drift}).receipt()}
