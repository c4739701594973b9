"""Cluster the patches of glomeruli, and train a classifier on those clusters."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.mixture import GaussianMixture

from renal_assets.clustering.phenotypes import DIRECTIONS, by_size, steady_clusters
from renal_assets.clustering.space import FeatureSpace, Rows, evenly
from renal_assets.clustering.stability import stability
from renal_assets.imaging.crops import PATCH, PATCHES_ACROSS, all_resized, patches
from renal_assets.imaging.readers import Pixels
from renal_assets.methods.common.cluster_lineage import Lineage
from renal_assets.methods.common.encoders import TUNED, EncoderSpec, all_cores
from renal_assets.methods.common.sampling import (
    Sample,
    patient_numbers,
    slide_information,
)
from renal_assets.methods.common.stain_shifts import observe
from renal_assets.methods.glomeruli.classifiers import (
    Learned,
    sample_of_tissue,
    train_network,
    train_softmax,
)
from renal_assets.methods.glomeruli.crops import open_crops, white_shares
from renal_assets.methods.glomeruli.probabilities import log_probabilities
from renal_assets.methods.patches.probabilities import (
    embed_patches,
    own_patch_encoder,
    pretrained_encoder,
)
from renal_assets.networks.patch_encoder import BATCH, PatchEncoder, pretrained_on
from renal_assets.networks.training import Head, Trainer
from renal_assets.results.models import Model
from renal_assets.steps.state import SlideState
from renal_assets.study.folder import Study

_PATCHES_PER_CLUSTER, _AUTOENCODER_EPOCHS, _MAX_EPOCHS = 20, 3, 8
_STABILITY_PATCHES = 600
Clustered = tuple[Rows, dict[str, float]]


def fit_patches(study: Study, slides: Sequence[SlideState], _folder: Path) -> Model:
    settings = study.settings.patches
    shares, needed = list(map(white_shares, slides)), _PATCHES_PER_CLUSTER * settings.k
    sample = sample_of_tissue(slides, shares, settings.sample, needed, "patches")
    method = (_Pretrained if settings.network == "pretrained" else _Autoencoder)(study, sample)
    labels, steadiness = method.cluster()
    k = int(labels.max()) + 1
    lineage = Lineage(
        sample,
        "patch_model",
        ("network", "encoder"),
        lambda earlier, _id: log_probabilities(earlier, method.features_for(earlier)).argmax(1),
    )
    labels = lineage.numbers(labels, k)[labels]
    arrays, metrics = method.train(labels)
    metrics |= steadiness | slide_information(sample, labels)
    facts = {"k": k, "size": method.size, "metrics": metrics}
    return Model(arrays, facts, lineage.links("patch", labels))


def _read(slide: SlideState, rows: Rows) -> Pixels:
    crops, (glomeruli, places) = open_crops(slide), np.divmod(rows, PATCHES_ACROSS**2)
    return np.concatenate(
        [patches(crops[g])[places[glomeruli == g]] for g in np.unique(glomeruli).tolist()]
    )


class _Pretrained:
    """As whole glomeruli are clustered by default: only k-means depends on the seed."""

    def __init__(self, study: Study, sample: Sample) -> None:
        self._study, self._sample = study, sample
        damping, encoder = study.settings.glomeruli.damping, pretrained_encoder(sample[0][0])
        self._encoder, self.size = encoder, encoder.tile_size

        def read(slide: SlideState, rows: Rows) -> Pixels:
            return all_resized(_read(slide, rows), encoder.tile_size)

        self._seen = observe(sample, self._embedded(encoder), damping, read, encoder)
        self._space = FeatureSpace.fit(self._seen, damping, DIRECTIONS)

    def _embedded(self, encoder: EncoderSpec) -> NDArray[np.float32]:
        parts = [embed_patches(s, encoder, _read(s, rows)) for s, rows in self._sample]
        return np.concatenate(parts)

    def cluster(self) -> Clustered:
        settings = self._study.settings
        return steady_clusters(
            self._seen, self._space, settings.glomeruli.damping, settings.patches.k, settings.seed
        )

    def features_for(self, earlier: Model) -> NDArray[Any]:
        encoder = pretrained_encoder(self._sample[0][0], earlier)
        return self._seen.embeddings if encoder == self._encoder else self._embedded(encoder)

    def train(self, labels: Rows) -> Learned:
        features = self._seen.embeddings[:, None]
        return train_softmax(self._study, self._sample, self._space, features, labels)


class _Autoencoder:
    """Sato et al.'s way: a mixture on an autoencoder's codes, on which its encoder is retrained."""

    size = PATCH

    def __init__(self, study: Study, sample: Sample) -> None:
        self._study, self._sample = study, sample
        self._device = all_cores(study.settings.compute.device)
        self._pixels = np.concatenate([_read(slide, rows) for slide, rows in sample])
        self._encoder = self._trained(self._pixels, study.settings.seed)
        self._codes = self._encoder.transform(self._pixels)

    def cluster(self) -> Clustered:
        some, seed = evenly(len(self._pixels), _STABILITY_PATCHES), self._study.settings.seed

        def again(rows: Rows, own_seed: int) -> Rows:
            codes = self._trained(self._pixels[some[rows]], own_seed).transform(self._pixels[some])
            return self._mixed(codes, rows, own_seed)

        labels = by_size(self._mixed(self._codes, np.arange(len(self._codes)), seed))
        patients = patient_numbers(self._sample)[some]
        return labels, stability(again, patients, seed, seeds=2, resamples=2)

    def features_for(self, earlier: Model) -> NDArray[Any]:
        encoder = own_patch_encoder(self._study, earlier)
        assert encoder
        return encoder.transform(self._pixels)

    def train(self, labels: Rows) -> Learned:
        def new_network() -> torch.nn.Sequential:
            head = Head(torch.from_numpy(self._codes), int(labels.max()) + 1, 0)
            return torch.nn.Sequential(copy.deepcopy(self._encoder), head)

        def inputs(rows: Rows, _views: Rows) -> list[torch.Tensor]:
            return [torch.from_numpy(self._pixels[rows])]

        options: dict[str, Any] = {"batch": BATCH, "epochs": _MAX_EPOCHS, "name": "patches"}
        trainer = Trainer(inputs, labels, self._device, self._study.settings.seed, **options)
        network, metrics = train_network(self._study, self._sample, trainer, new_network, 1)
        retrained, head = network
        assert isinstance(head, Head)
        arrays = {TUNED + name: one.cpu().numpy() for name, one in retrained.state_dict().items()}
        return arrays | head.arrays(), metrics

    def _trained(self, pixels: Pixels, seed: int) -> PatchEncoder:
        return pretrained_on(pixels, _AUTOENCODER_EPOCHS * len(pixels) // BATCH, self._device, seed)

    def _mixed(self, codes: NDArray[np.float32], fitted: Rows, seed: int) -> Rows:
        points = codes.astype(np.float64)
        options = {"reg_covar": 1e-3 * points.var(0).mean() + 1e-9, "max_iter": 500, "n_init": 3}
        mixture = GaussianMixture(self._study.settings.patches.k, random_state=seed, **options)
        return np.asarray(mixture.fit(points[fitted]).predict(points))
