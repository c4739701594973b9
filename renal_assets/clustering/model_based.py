"""Model-based clustering: the Gaussian mixture with the best BIC, over sizes and families."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.cluster import hierarchy
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from renal_assets.clustering.covariances import FAMILIES, Floats, parameter_count
from renal_assets.clustering.mixtures import (
    Mixture,
    coefficients,
    fit_mixtures,
    terms_of,
    unpack,
    with_one_split,
)

_ROUGH, _FINE = 1e-3, 1e-5
_TREE_POINTS = 2000


class ModelBasedClustering(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Gaussian mixtures in the 14 covariance families that mclust names, chosen by BIC.

    Each cell climbs roughly from Ward's tree and from seeded k-means++ centres, then from the
    best mixtures that the other families found, from the next smaller mixture with a component
    split, and at last finely from its own best.

    Args:
        n_components: The numbers of components to try, or the largest.
        families: Some of EII, VII, EEI, VEI, EVI, VVI, EEE, VEE, EVE, VVE, EEV, VEV, EVV and
            VVV: volume, shape and orientation, each Equal, Varying or the Identity.
        n_init: The number of k-means++ starts.
        random_state: Seed of the starts.

    Attributes:
        bic_: A data frame, components by family, of 2 log L - parameters log n. Higher is
            better. NaN where every start collapsed.
        family_, n_components_: The winner.
        weights_, means_, covariances_: Its (g,), (g, d) and (g, d, d), the largest first.
        labels_: (n,) each point's most probable component.
    """

    def __init__(
        self,
        n_components: int | Sequence[int] = 20,
        families: Sequence[str] = FAMILIES,
        n_init: int = 3,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.families = families
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:  # noqa: ARG002, N803
        """Fit on (n, d). Time grows with d squared: reduce the dimensions first."""
        points = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        if unknown := set(self.families) - set(FAMILIES):
            raise ValueError(f"{sorted(unknown)} are not among the families {FAMILIES}.")
        asked = self.n_components
        sizes = list(range(1, asked + 1) if isinstance(asked, int | np.integer) else asked)
        count, dimensions = points.shape
        self._centre, self._scale = points.mean(axis=0), np.sqrt(points.var(axis=0).mean()) or 1.0
        with threadpool_limits(1):  # the matrices are small
            found = self._search(
                (points - self._centre) / self._scale, [g for g in sizes if g < count]
            )
        self.bic_ = pd.DataFrame(np.nan, pd.Index(sizes, name="G"), list(self.families))
        for (size, family), mixture in found.items():
            likelihood = mixture.log_likelihood - count * dimensions * np.log(self._scale)
            penalty = parameter_count(family, size, dimensions) * np.log(count)
            if np.isfinite(likelihood):
                self.bic_.loc[size, family] = 2 * likelihood - penalty
        if self.bic_.isna().all(axis=None):
            raise ValueError("No mixture can be fitted: there are too few different points.")
        self.n_components_, self.family_ = self.bic_.round(6).stack().idxmax()
        self._adopt(found[self.n_components_, self.family_], count, dimensions)
        self.labels_ = self.predict(X)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:  # noqa: N803
        """(n, g) probabilities of the components."""
        check_is_fitted(self)
        points = (
            validate_data(self, X, dtype=np.float64, reset=False) - self._centre
        ) / self._scale
        return np.asarray(softmax(terms_of(points) @ self._coefficients.T, axis=1))

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:  # noqa: N803
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def _search(self, points: Floats, sizes: list[int]) -> dict[tuple[int, str], Mixture]:
        terms, best = terms_of(points), dict[tuple[int, str], Mixture]()

        def climb(family: str, starts: list[Mixture], tolerance: float) -> None:
            for mixture in (
                fit_mixtures(terms, points.shape[1], family, starts, tolerance) if starts else ()
            ):
                cell = len(mixture.moments), family
                if cell not in best or mixture.log_likelihood > best[cell].log_likelihood:
                    best[cell] = mixture

        for starts in self._starts(points, terms, sizes):
            for family in self.families:
                climb(family, starts, _ROUGH)
        for family in self.families:
            kin = [f for f in self.families if sum(map(str.__ne__, f, family)) == 1]
            for other in kin[:1] + kin[1:][-1:]:
                climb(family, [Mixture(0, best[size, other].moments) for size in sizes], _ROUGH)
            grown = [
                with_one_split(best[g - 1, family], points.shape[1])
                for g in sizes
                if g - 1 in sizes
            ]
            climb(family, grown, _ROUGH)
            rough = [best.pop((size, family)) for size in sizes]
            climb(family, rough, _FINE)
            for size, mixture in zip(sizes, rough, strict=True):
                if mixture.log_likelihood > best[size, family].log_likelihood:
                    best[size, family] = mixture
        return best

    def _starts(self, points: Floats, terms: Floats, sizes: list[int]) -> list[list[Mixture]]:
        random = check_random_state(self.random_state)
        sample = points[np.sort(random.permutation(len(points))[:_TREE_POINTS])]
        cuts = hierarchy.cut_tree(hierarchy.ward(sample), sizes).T if sizes else []
        centres = [
            [np.array([sample[cut == c].mean(0) for c in range(cut.max() + 1)]) for cut in cuts]
        ]
        for _ in range(self.n_init):
            centres.append(
                [kmeans_plusplus(points, size, random_state=random)[0] for size in sizes]
            )
        return [
            [
                Mixture(0, np.eye(len(c))[pairwise_distances_argmin(points, c)].T @ terms)
                for c in own
            ]
            for own in centres
        ]

    def _adopt(self, mixture: Mixture, count: int, dimensions: int) -> None:
        assert mixture.axes is not None and mixture.variances is not None  # noqa: PT018
        order = np.argsort(-mixture.moments[:, 0], kind="stable")
        counts, means, _ = unpack(mixture.moments[order], dimensions)
        axes, variances = mixture.axes[order], mixture.variances[order]
        self.weights_, self.means_ = counts / count, means * self._scale + self._centre
        self.covariances_ = (axes * variances[:, None]) @ axes.transpose(0, 2, 1) * self._scale**2
        self._coefficients = coefficients(self.weights_, means, axes, variances)
