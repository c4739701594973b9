"""Train a classifier on clusters, of glomeruli or of their patches."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import nn

from renal_assets.clustering.agreement import MIN_GROUPS, Split, aurocs, softmax_layer, split
from renal_assets.clustering.space import FeatureSpace, Rows
from renal_assets.errors import NothingToFitError
from renal_assets.methods.common.sampling import Sample, patient_numbers, sample_rows
from renal_assets.methods.glomeruli.probabilities import log_probabilities
from renal_assets.networks.training import Trainer
from renal_assets.results.models import Model
from renal_assets.steps.state import SlideState
from renal_assets.study.folder import Study

Network = TypeVar("Network", bound=nn.Module)
Learned = tuple[dict[str, NDArray[Any]], dict[str, Any]]
"""A model's arrays, and facts about them."""


def sample_of_tissue(
    slides: Sequence[SlideState], white: list[NDArray[Any]], most: int, needed: int, what: str
) -> Sample:
    """A sample of the images that pass the white filter, from each one's share of `white`."""
    limit = slides[0].study.settings.glomeruli.max_white
    sample = sample_rows(slides, [np.flatnonzero(shares < limit) for shares in white], most)
    count = sum(len(rows) for _, rows in sample)
    if count < needed:
        raise NothingToFitError(
            f"There are no scores of {what} yet: {count} pass the white filter, and a model needs "
            f"{needed}. Add slides, or raise max_white under [glomeruli] in study.toml."
        )
    return sample


def train_network(
    study: Study, sample: Sample, trainer: Trainer, new_network: Callable[[], Network], turns: int
) -> tuple[Network, dict[str, Any]]:
    """A trained network, and how well one like it finds the clusters of held-out images.

    A cluster may lie wholly in the held-out patients, so the network that is kept is trained
    again on all of them.
    """
    parts, metrics = _held_out(study, sample, trainer.labels)
    network = new_network()
    rates = trainer.fit(network, parts.train, parts.validation)
    found = sum(
        trainer.logits(network, parts.test, view).softmax(1).numpy() for view in range(turns)
    )
    metrics |= {**aurocs(trainer.labels[parts.test], np.asarray(found)), "epochs": len(rates)}
    if metrics["split"] == "patient":
        trainer.repeat(network := new_network(), np.arange(len(trainer.labels)), rates)
    return network, metrics


def train_softmax(
    study: Study,
    sample: Sample,
    space: FeatureSpace,
    features: NDArray[Any],
    labels: Rows,
) -> Learned:
    """The same for one linear layer on (images, views, features), which no seed changes.

    It is fitted in the damped `space`, so that it cannot learn the lab back.
    """
    parts, metrics = _held_out(study, sample, labels)
    points = space.transform(features)
    rest, k = np.union1d(parts.train, parts.validation), int(labels.max()) + 1
    trial = Model(softmax_layer(points[rest], labels[rest], k))
    found = np.exp(log_probabilities(trial, points[parts.test])).mean(axis=1)
    layer = softmax_layer(points, labels, k)
    if space.projection is not None:
        layer["weight"] = (layer["weight"] @ space.projection.T).astype(np.float32)
    return layer, metrics | aurocs(labels[parts.test], found)


def _held_out(study: Study, sample: Sample, labels: Rows) -> tuple[Split, dict[str, Any]]:
    patients = patient_numbers(sample)
    by_patient = study.settings.glomeruli.split == "patient" and patients.max() + 1 >= MIN_GROUPS
    parts = split(labels, patients if by_patient else np.arange(len(labels)), study.settings.seed)
    sizes = {"n_fitted": len(labels), "n_tested": len(parts.test)}
    return parts, {"split": "patient" if by_patient else "image", **sizes}
