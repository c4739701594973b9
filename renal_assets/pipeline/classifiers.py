"""What the glomerulus and patch methods share: teaching a network the clusters, and its scores."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from renal_assets.errors import NothingToFitError
from renal_assets.pipeline.sampling import Rows, Sample, patient_numbers
from renal_assets.pipeline.state import SlideState
from renal_assets.pipeline.steps.structures import GLOMERULI
from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Table
from renal_assets.study.folder import Study

if TYPE_CHECKING:
    from torch import nn

    from renal_assets.networks.training import Trainer

Network = TypeVar("Network", bound="nn.Module")


def require_enough(sample: Sample, needed: int, what: str) -> None:
    count = sum(len(rows) for _, rows in sample)
    if count < needed:
        raise NothingToFitError(
            f"There are no scores of {what} yet: {count} pass the white filter, and a model needs "
            f"{needed}. Add slides, or raise max_white under [glomeruli] in study.toml."
        )


def teach(
    study: Study, sample: Sample, trainer: "Trainer", new_network: Callable[[], Network], turns: int
) -> tuple[Network, dict[str, Any]]:
    """A trained network, and how well one like it finds the clusters of held-out images.

    A cluster may lie wholly in the held-out patients, so the network that is kept is trained
    again on all of them.
    """
    from renal_assets.clustering.agreement import MIN_GROUPS, aurocs, split

    patients = patient_numbers(sample)
    by_patient = study.settings.glomeruli.split == "patient" and patients.max() + 1 >= MIN_GROUPS
    everyone = np.arange(len(patients))
    parts = split(trainer.labels, patients if by_patient else everyone, study.settings.seed)
    network = new_network()
    rates = trainer.fit(network, parts.train, parts.validation)
    found = sum(
        trainer.logits(network, parts.test, view).softmax(1).numpy() for view in range(turns)
    )
    metrics = {
        **aurocs(trainer.labels[parts.test], np.asarray(found)),
        "split": "patient" if by_patient else "image",
        "n_fitted": len(everyone),
        "n_tested": len(parts.test),
        "epochs": len(rates),
    }
    if by_patient:
        trainer.repeat(network := new_network(), everyone, rates)
    return network, metrics


def log_probabilities(model: Model, features: NDArray[np.float32]) -> NDArray[np.float64]:
    """(..., clusters) log probabilities of the model's last layer, for (..., features)."""
    logits = features.astype(np.float64) @ model.arrays["weight"].T + model.arrays["bias"]
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


def scores_table(name: str, meaning: str) -> Table:
    return Table(
        name,
        "A row per glomerulus and cluster. A biopsy's score is the mean of its glomeruli's.",
        {
            "glomerulus_id": GLOMERULI.columns["glomerulus_id"],
            "feature": ("VARCHAR", "The cluster, as scores names it."),
            "score": ("DOUBLE", meaning),
        },
    )


def write_scores(
    slide: SlideState, folder: Path, table: Table, prefix: str, scores: NDArray[np.float64]
) -> Receipt:
    """Store (glomeruli, clusters) scores, and give a receipt that `mean_scores` can pool."""
    ids = GLOMERULI.read(slide.result("structures"))["glomerulus_id"].to_pylist()
    features = [f"{prefix}_{number + 1:02}" for number in range(scores.shape[1])]
    columns = {"glomerulus_id": np.repeat(ids, len(features)), "feature": features * len(ids)}
    table.write(folder, columns | {"score": scores.ravel()})
    sums = dict(zip(features, scores.sum(axis=0).tolist(), strict=True))
    return Receipt(facts={"n_glomeruli": len(ids), "sums": sums})


def mean_scores(
    receipts: Sequence[Receipt], _artefacts: Collection[str]
) -> tuple[dict[str, float], int]:
    count = sum(receipt.facts["n_glomeruli"] for receipt in receipts)
    features = receipts[0].facts["sums"]
    return {f: sum(r.facts["sums"][f] for r in receipts) / count for f in features}, count


def rows_within(shares: NDArray[np.float64], study: Study) -> Rows:
    """The flat indices of the images that pass the white filter."""
    return np.flatnonzero(shares < study.settings.glomeruli.max_white)
