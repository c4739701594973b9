"""Expectation-maximization for many Gaussian mixtures of one family at once.

A Gaussian's log density is linear in 1, x and the products of x, so that both steps are matrix
products over the components of all the mixtures.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from renal_assets.clustering.covariances import Floats, improve

_SMALLEST_VARIANCE = 1e-8  # of points whose mean variance is one
_LOG_FLOOR = -300  # below it, arithmetic on the densities becomes slow


@dataclass(frozen=True)
class Mixture:
    """`moments` is (g, terms): each component's weighted sums of `terms_of` the points."""

    log_likelihood: float
    moments: Floats
    axes: Floats | None = None
    variances: Floats | None = None


def terms_of(points: Floats) -> Floats:
    """(n, 1 + d + d(d+1)/2): one, the coordinates, and their products."""
    first, second = np.triu_indices(points.shape[1])
    return np.column_stack([np.ones(len(points)), points, points[:, first] * points[:, second]])


def unpack(moments: Floats, dimensions: int) -> tuple[Floats, Floats, Floats]:
    """Each component's count (k,), mean (k, d) and scatter (k, d, d)."""
    counts = moments[:, 0].clip(1e-100)
    means = moments[:, 1 : 1 + dimensions] / counts[:, None]
    first, second = np.triu_indices(dimensions)
    scatter = np.empty((len(counts), dimensions, dimensions))
    scatter[:, first, second] = scatter[:, second, first] = moments[:, 1 + dimensions :]
    return counts, means, scatter - counts[:, None, None] * means[:, :, None] * means[:, None]


def coefficients(weights: Floats, means: Floats, axes: Floats, variances: Floats) -> Floats:
    """(k, terms), whose product with `terms_of` a point is its weighted log density."""
    precisions = (axes / variances[:, None]) @ axes.transpose(0, 2, 1)
    linear = (precisions @ means[:, :, None])[:, :, 0]
    constant = np.log(weights) - (np.log(2 * np.pi * variances) + linear * means).sum(axis=1) / 2
    first, second = np.triu_indices(means.shape[1])
    quadratic = -precisions[:, first, second] * np.where(first == second, 0.5, 1)
    return np.column_stack([constant, linear, quadratic])


def fit_mixtures(
    terms: Floats, dimensions: int, family: str, starts: Sequence[Mixture], tolerance: float
) -> list[Mixture]:
    """Climb from each start until a step gains under `tolerance` in log likelihood per point.

    A mixture in which a component collapses has a log likelihood of minus infinity.
    """
    results = [Mixture(-np.inf, start.moments) for start in starts]
    running, sizes = np.arange(len(starts)), np.array([len(start.moments) for start in starts])
    moments, previous = np.vstack([s.moments for s in starts]), np.full(len(starts), -np.inf)
    axes = np.vstack([_first_axes(start, family, dimensions) for start in starts])
    variances = np.vstack(
        [
            np.ones((len(s.moments), dimensions)) if s.variances is None else s.variances
            for s in starts
        ]
    )
    # Too few points for a covariance of its own make a spike, not a cluster.
    least = dimensions + 0.5 if "V" in family[1:] else 1.5 if family[0] == "V" else 0.5
    for step in range(10_000):
        firsts, owners = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)

        def pool(values: Floats) -> Floats:
            return np.add.reduceat(values, firsts)[owners]  # noqa: B023

        counts, means, scatter = unpack(moments, dimensions)
        for _ in range(1 if step else 3):
            axes, variances = improve(family, scatter, counts, axes, variances, pool)
            variances = variances.clip(_SMALLEST_VARIANCE, 1 / _SMALLEST_VARIANCE)
        weights = coefficients(counts / len(terms), means, axes, variances)
        densities = weights @ terms.T
        np.exp(np.maximum(densities, _LOG_FLOOR, out=densities), out=densities)
        totals = (owners == np.arange(len(sizes))[:, None]) @ densities
        likelihoods = np.log(totals).sum(axis=1)
        collapsed = np.minimum.reduceat(variances.min(axis=1), firsts) <= _SMALLEST_VARIANCE
        done = collapsed | ~(likelihoods - previous > tolerance * len(terms))
        for index in np.flatnonzero(done & ~collapsed):
            own = owners == index
            if counts[own].min() >= least:
                exact = logsumexp(weights[own] @ terms.T, axis=0).sum()
                results[running[index]] = Mixture(exact, moments[own], axes[own], variances[own])
        if done.all():
            break
        densities *= (1 / totals)[owners]
        kept = ~done[owners]
        moments, axes, variances = (densities @ terms)[kept], axes[kept], variances[kept]
        running, sizes, previous = running[~done], sizes[~done], likelihoods[~done]
    return results


def with_one_split(mixture: Mixture, dimensions: int) -> Mixture:
    """A start with one more component: the most scattered is halved across its longest axis."""
    counts, means, scatter = unpack(mixture.moments, dimensions)
    spreads, axes = np.linalg.eigh(scatter)
    widest = spreads[:, -1].argmax()
    step = axes[widest, :, -1] * np.sqrt(max(spreads[widest, -1], 0) / counts[widest] * 2 / np.pi)
    # Moving mass apart about its mean takes as much from its scatter as the move adds.
    apart = terms_of(means[widest] + [step, -step])
    halves = mixture.moments[widest] / 2 + counts[widest] / 2 * (apart - apart.mean(axis=0))
    return Mixture(0, np.vstack([np.delete(mixture.moments, widest, axis=0), halves]))


def _first_axes(start: Mixture, family: str, dimensions: int) -> Floats:
    if start.axes is not None:
        return start.axes
    pooled = unpack(start.moments, dimensions)[2].sum(axis=0)
    axes = np.linalg.eigh(pooled)[1] if family[2] == "E" else np.eye(dimensions)
    return np.tile(axes, (len(start.moments), 1, 1))
