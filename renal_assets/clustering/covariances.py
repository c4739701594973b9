"""The 14 covariance families of Celeux and Govaert (1995), for many mixtures at once.

A covariance is a volume, times a diagonal shape of determinant one, turned by an orientation.
A family's three letters say whether each is Equal across components, Varying, or the Identity.
"""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Pool = Callable[[Floats], Floats]
"""Gives each component the sum over the components of its own mixture."""

FAMILIES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE"),
    *("VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
_TINY = 1e-100


def parameter_count(family: str, components: int, dimensions: int) -> int:
    """Free parameters of a mixture: weights, means and covariances."""
    times = {"I": 0, "E": 1, "V": components}
    sizes = (1, dimensions - 1, dimensions * (dimensions - 1) // 2)
    covariances = sum(times[letter] * size for letter, size in zip(family, sizes, strict=True))
    return components - 1 + components * dimensions + covariances


def improve(
    family: str, scatter: Floats, counts: Floats, axes: Floats, variances: Floats, pool: Pool
) -> tuple[Floats, Floats]:
    """One step towards the most likely covariances, exact where a closed form exists.

    Args:
        scatter: (k, d, d) weighted sums of squares about each component's mean.
        counts: (k,) sums of the weights.
        axes: (k, d, d) the present orientations, an axis in each column.
        variances: (k, d) the present variances along them.

    Returns:
        The new `axes` and `variances`.
    """
    volumes = _geometric_mean(variances)
    if family[2] == "V":
        spreads, axes = np.linalg.eigh(scatter)
    else:
        if family[1:] == "EE":
            axes = np.linalg.eigh(pool(scatter / volumes[..., None]))[1]
        elif family[2] == "E":
            axes = _turned(scatter, axes, variances, pool)
        spreads = (axes * (scatter @ axes)).sum(axis=1)
    spreads = spreads.clip(_TINY)
    shapes = np.ones_like(spreads) if family[1] == "I" else spreads
    shapes = pool(spreads / volumes) if family[1] == "E" else shapes
    shapes = shapes / _geometric_mean(shapes)
    sizes, weights = (spreads / shapes).mean(axis=1, keepdims=True), counts[:, None]
    return axes, shapes * (pool(sizes) / pool(weights) if family[0] == "E" else sizes / weights)


def _turned(scatter: Floats, axes: Floats, variances: Floats, pool: Pool) -> Floats:
    """Turn each pair of shared axes by the angle that is best for the present variances."""
    axes, precisions = axes.copy(), 1 / variances
    for i, j in itertools.combinations(range(axes.shape[2]), 2):
        pair = axes[:, :, [i, j]]
        local = pair.transpose(0, 2, 1) @ scatter @ pair
        terms = np.column_stack([2 * local[:, 0, 1], local[:, 0, 0] - local[:, 1, 1]])
        angle = np.arctan2(*pool(terms * (precisions[:, [j]] - precisions[:, [i]])).T) / 2
        cosine, sine = np.cos(angle)[:, None], np.sin(angle)[:, None]
        axes[:, :, i] = cosine * pair[:, :, 0] + sine * pair[:, :, 1]
        axes[:, :, j] = cosine * pair[:, :, 1] - sine * pair[:, :, 0]
    return axes


def _geometric_mean(values: Floats) -> Floats:
    return np.asarray(np.exp(np.log(values).mean(axis=1, keepdims=True)))
