"""Cluster the glomeruli of a stain, and train a classifier on those clusters."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from renal_assets.clustering.familiarity import Familiarity
from renal_assets.clustering.phenotypes import (
    DIRECTIONS,
    default_count,
    find_phenotypes,
    steady_clusters,
)
from renal_assets.clustering.space import FeatureSpace, Observations, Rows
from renal_assets.clustering.stability import UNLABELLED, stability
from renal_assets.errors import StudyError
from renal_assets.imaging.crops import VIEWS, all_resized
from renal_assets.imaging.readers import Pixels
from renal_assets.methods.common.cluster_lineage import Lineage
from renal_assets.methods.common.encoders import TUNED, all_cores, pinned_network
from renal_assets.methods.common.sampling import Sample, slide_information
from renal_assets.methods.common.stain_shifts import observe
from renal_assets.methods.glomeruli.classifiers import (
    Learned,
    sample_of_tissue,
    train_network,
    train_softmax,
)
from renal_assets.methods.glomeruli.crops import open_crops, white_shares
from renal_assets.methods.glomeruli.embedding import embed, encoder_of, viewer
from renal_assets.methods.glomeruli.probabilities import log_probabilities
from renal_assets.networks.fine_tuning import FineTuned
from renal_assets.networks.training import Head, Trainer
from renal_assets.results.models import Model
from renal_assets.results.tile_store import open_embeddings, rows_of
from renal_assets.steps.state import SlideState
from renal_assets.study.folder import Study

MIN_GLOMERULI = 50
_DIMENSIONS = {"kmeans": DIRECTIONS, "umap": 48}
_DROPOUT = 0.2


def fit_glomeruli(study: Study, slides: Sequence[SlideState], _folder: Path) -> Model:
    settings = study.settings.glomeruli
    needed = max(MIN_GLOMERULI, 5 * (settings.k or 0))
    shares = [white_shares(slide).mean(axis=1) for slide in slides]
    sample = sample_of_tissue(slides, shares, settings.sample, needed, "glomeruli")
    stored = np.concatenate(
        [open_embeddings(s.result("glomerulus_embeddings")).oindex[rows] for s, rows in sample]
    )
    seen = _observations(study, sample, stored)
    space = FeatureSpace.fit(seen, settings.damping, _DIMENSIONS[settings.clustering])
    cluster = _by_kmeans if settings.clustering == "kmeans" else _by_umap
    arrays, facts = cluster(study, seen, space)
    labels, k = arrays["labels"], int(arrays["labels"].max()) + 1

    def predict(earlier: Model, model_id: str) -> Rows:
        features = stored
        if settings.trained_convolutions:
            features = np.concatenate([embed(s, rows, range(1), model_id) for s, rows in sample])
        return np.asarray(np.exp(log_probabilities(earlier, features)).sum(1).argmax(1))

    lineage = Lineage(sample, "glomerulus_model", ("encoder", "trained_convolutions"), predict)
    labels = lineage.numbers(labels, k)[labels]
    if settings.trained_convolutions:
        weights, metrics = _fine_tuned(study, sample, stored, labels)
    else:
        weights, metrics = train_softmax(study, sample, space, stored, labels)
    facts["metrics"] |= metrics | slide_information(sample, labels)
    familiar = Familiarity.fit(seen.embeddings, seen.patients)
    arrays |= space.arrays() | {"origin": space.transform(seen.embeddings).mean(axis=0)}
    arrays |= weights | familiar.arrays() | {"labels": labels}
    return Model(arrays, facts | {"k": k}, lineage.links("cluster", labels))


def _observations(study: Study, sample: Sample, stored: NDArray[np.float32]) -> Observations:
    encoder, view = encoder_of(sample[0][0]), viewer(sample[0][0], range(1))

    def read(slide: SlideState, rows: Rows) -> Pixels:
        return all_resized(rows_of(open_crops(slide), rows), encoder.tile_size)

    return observe(sample, stored, study.settings.glomeruli.damping, read, encoder, view)


def _by_kmeans(study: Study, seen: Observations, space: FeatureSpace) -> Learned:
    settings, points = study.settings.glomeruli, space.transform(seen.embeddings)
    k = settings.k or default_count(len(points))
    labels, steadiness = steady_clusters(seen, space, settings.damping, k, study.settings.seed)
    layout = PCA(3, random_state=0).fit_transform(points)
    return {"labels": labels, "layout": layout}, {"metrics": steadiness}


def _by_umap(study: Study, seen: Observations, space: FeatureSpace) -> Learned:
    """Its stability is that of single layouts, since each consensus would take minutes."""
    options = study.settings.glomeruli.model_dump(
        include={"k", "dimensions", "per_cluster", "restarts"}
    )
    points = space.transform(seen.embeddings)
    found = find_phenotypes(points, random_state=study.settings.seed, **options)
    options |= {"k": max(2, int(found.labels.max()) + 1), "restarts": 1}

    def cluster(rows: Rows, seed: int) -> Rows:
        space = FeatureSpace.fit(
            seen.subset(rows), study.settings.glomeruli.damping, _DIMENSIONS["umap"]
        )
        labels, own = np.full(len(points), UNLABELLED), space.transform(seen.embeddings)[rows]
        labels[rows] = find_phenotypes(own, random_state=seed, **options).labels
        return labels

    metrics = {"family": found.family, "restart_agreement": found.agreement}
    metrics |= stability(cluster, seen.patients, study.settings.seed, seeds=2, resamples=2)
    arrays = {"labels": found.labels, "layout": found.layout, "bic": found.bic.to_numpy()}
    return arrays, {"metrics": metrics, "bic_components": found.bic.index.tolist()}


def _fine_tuned(study: Study, sample: Sample, stored: NDArray[np.float32], labels: Rows) -> Learned:
    device, encoder = all_cores(study.settings.compute.device), encoder_of(sample[0][0])
    network = pinned_network(encoder)

    def new_network() -> FineTuned:
        head = Head(torch.from_numpy(stored).flatten(0, 1), int(labels.max()) + 1, _DROPOUT)
        try:
            return FineTuned(network, study.settings.glomeruli.trained_convolutions, head)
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
        options: dict[str, Any] = {"views": VIEWS, "batch": 32, "rate": 1e-4, "name": "glomeruli"}
        trainer = Trainer(inputs, labels, device, study.settings.seed, **options)
        tuned, metrics = train_network(study, sample, trainer, new_network, stored.shape[1])
    weights = {TUNED + name: array for name, array in tuned.trained_weights().items()}
    return tuned.head.arrays() | weights, metrics
