"""Do the words follow the disease, and not the lab? Both halves, for any settings.

    python benchmarks/words.py DATA [default | float | earlier | lee2022 | dinov2 | STUDY.toml]...

It uses the product's normalizers, encoders and dictionary on all tissue of each picture, in tiles
of 128 µm. Of [tiles], only the normalizer counts. Each outcome is predicted from the histograms by
a ridge regression, which like the dictionary is fitted on other patients.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import word_sets
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold
from word_sets import Biopsy

from renal_assets.clustering.dictionary import VisualDictionary
from renal_assets.clustering.space import FeatureSpace, Observations, evenly
from renal_assets.imaging.variation import prepared_otherwise
from renal_assets.methods.common.encoders import loading_of
from renal_assets.methods.slides.colours import colours_of, normalizer_between, reference_of
from renal_assets.methods.words.dictionary import DIMENSIONS
from renal_assets.networks.encoder import TileEncoder
from renal_assets.networks.integer_encoder import IntegerEncoder
from renal_assets.networks.integer_resnet import shipped_arrays
from renal_assets.networks.loading import checksum, load_network
from renal_assets.study.settings import Settings, load_settings

SIZE, FITTED_TILES, SHIFTED_TILES, PENALTY = 64, 3000, 500, 0.05
NAMED = {
    "default": Settings(),
    "float": Settings.model_validate({"encoder": {"quantize": False}}),
    "earlier": load_settings(Path(__file__).with_name("absent.toml"), edition=1),
    "lee2022": Settings(preset="lee2022"),
    "dinov2": Settings.model_validate({"encoder": {"name": "dinov2-small", "size": 70}}),
}


class Cohort:
    """`copies` are normalized and embedded with the biopsies, but nothing is fitted on them."""

    def __init__(
        self, biopsies: list[Biopsy], copies: list[Biopsy], settings: Settings, encoder: TileEncoder
    ) -> None:
        self.words, everything = settings.words, biopsies + copies
        self.patients = np.array([biopsy.patient for biopsy in biopsies])
        self.outcomes = np.array([biopsy.outcome for biopsy in biopsies])
        colours = [colours_of(b.tiles[evenly(len(b.tiles), 40)], b.glass) for b in everything]
        reference = reference_of(colours[: len(biopsies)])
        tiles = [
            np.array([normalizer.transform(tile) for tile in biopsy.tiles])
            for biopsy, own in zip(everything, colours, strict=True)
            for normalizer in [normalizer_between(own, reference, settings.tiles.normalizer)]
        ]
        self.embeddings = [encoder.transform(own) for own in tiles]
        slides = np.repeat(np.arange(len(biopsies)), [len(biopsy.tiles) for biopsy in biopsies])
        stacked, shifted = np.concatenate(self.embeddings), evenly(len(slides), SHIFTED_TILES)
        changed = [
            prepared_otherwise(t, lab) for lab, t in enumerate(np.concatenate(tiles)[shifted])
        ]
        shifts = encoder.transform(np.array(changed)) - stacked[shifted]
        self.seen = Observations(stacked[: len(slides)], slides, slides, shifted, shifts)

    def histograms(self, fitted: np.ndarray) -> np.ndarray:
        """Of every biopsy and copy, under a dictionary of the biopsies `fitted`."""
        rows = np.flatnonzero(np.isin(self.seen.slides, fitted))
        rows = np.union1d(
            rows[evenly(len(rows), FITTED_TILES)], np.intersect1d(rows, self.seen.shifted)
        )
        seen = self.seen.subset(rows)
        space = FeatureSpace.fit(seen, self.words.damping, DIMENSIONS)
        dictionary = VisualDictionary(self.words.k, 0, self.words.silhouette)
        k = len(dictionary.fit(space.transform(seen.embeddings)).cluster_centers_)
        words = (dictionary.predict(space.transform(own)) for own in self.embeddings)
        return np.array([np.bincount(own, minlength=k) / len(own) for own in words])

    def held_out(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Each biopsy's predicted outcome, and each fold's histograms."""
        predicted, folds = np.zeros(len(self.outcomes)), []
        splitter = GroupKFold(min(5, len(set(self.patients))), shuffle=True, random_state=0)
        for fitted, tested in splitter.split(predicted, groups=self.patients):
            folds.append(shares := self.histograms(fitted))
            ridge = Ridge(PENALTY).fit(shares[fitted], self.outcomes[fitted])
            predicted[tested] = ridge.predict(shares[tested])
        return predicted, folds


def moved(folds: list[np.ndarray], first: slice, second: slice) -> float:
    """The mean total variation between pairs of histograms."""
    return float(np.mean([np.abs(f[first] - f[second]).sum(axis=1).mean() / 2 for f in folds]))


def correlations(values: np.ndarray, biopsies: list[Biopsy]) -> str:
    outcomes, patients = (
        np.array([getattr(b, n) for b in biopsies]) for n in ("outcome", "patient")
    )
    names, counts = np.unique(patients, return_counts=True)
    within = [spearmanr(values[patients == p], outcomes[patients == p])[0] for p in names]
    pooled = spearmanr(values, outcomes)[0]
    return f"{pooled:.2f} pooled, {np.average(within, weights=counts):.2f} within a biopsy"


def blue_share(biopsy: Biopsy) -> float:
    pixels = biopsy.tiles / np.array(biopsy.glass)
    stained = pixels[pixels.min(axis=-1) < 0.85]
    return float((stained[:, 2] > stained[:, 0]).mean())


def main(data: Path, names: list[str]) -> None:
    he, trichrome = word_sets.he_regions(data, SIZE), word_sets.trichrome_regions(data, SIZE)
    stains, virtual = word_sets.four_stains(data, SIZE), word_sets.virtual_biopsies(data, SIZE)
    serial, some = word_sets.serial_sections(data, SIZE), list(enumerate(he[::3]))
    copies = [word_sets.restained(biopsy, (0.8, 1.2)[index % 2]) for index, biopsy in some]
    copies += [word_sets.from_another_lab(biopsy, index) for index, biopsy in some]
    print(f"{len(he)} H&E regions of {len({biopsy.patient for biopsy in he})} patients")
    blue = np.array([blue_share(biopsy) for biopsy in trichrome])
    print(f"blue pixels on {len(trichrome)} trichrome regions: {correlations(blue, trichrome)}")
    for name in names or NAMED:
        settings = NAMED.get(name) or load_settings(Path(name).resolve(strict=True))
        own = settings.encoder
        weights = Path(name).parent / own.weights if own.weights else None
        network = load_network(own.name, weights, loading_of(own))
        integers = shipped_arrays(network, checksum(network)) if own.quantize else {}
        kind = IntegerEncoder if integers else TileEncoder
        shared = settings, kind(integers or network, torch.device("cpu"), SIZE)
        print(name)
        predicted, folds = (cohort := Cohort(he, copies, *shared)).held_out()
        originals, end = slice(0, len(he), 3), len(he) + len(some)
        print(f"  he-regions {spearmanr(predicted, cohort.outcomes)[0]:.2f}")
        print(f"  K {[fold.shape[1] for fold in folds]}")
        print(f"  restained {moved(folds, originals, slice(len(he), end)):.3f}")
        print(f"  another lab {moved(folds, originals, slice(end, None)):.2f}")
        print(
            f"  trichrome {correlations(Cohort(trichrome, [], *shared).held_out()[0], trichrome)}"
        )
        by_stain = [Cohort(fields, [], *shared) for fields in stains.values()]
        found = [spearmanr(cohort.held_out()[0], cohort.outcomes)[0] for cohort in by_stain]
        print(f"  four-stains {np.mean(found):.2f}, from {min(found):.2f} to {max(found):.2f}")
        predicted, folds = (cohort := Cohort(virtual, serial, *shared)).held_out()
        slope, errors = np.polyfit(cohort.outcomes, predicted, 1)[0], predicted - cohort.outcomes
        print(f"  virtual biopsies: slope {slope:.2f}, mean error {np.abs(errors).mean():.2f}")
        print(f"  serial sections {moved(folds, slice(-4, None, 2), slice(-3, None, 2)):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
