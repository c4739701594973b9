"""Dunnett's two-sided test by quadrature, so that it is the same on every run."""

import functools

import numpy as np
from scipy import optimize, special, stats

from renal_assets.statistics.design import Floats

_Z = np.linspace(-9, 9, 181)


class Dunnett:
    """The largest absolute t among contrasts that share a reference group.

    Their correlations are taken to have one factor. That is exact without covariates, and is
    Hsu's (1992) approximation with them.

    Args:
        covariance: (k, k) of the contrasts, up to a factor.
        df: The residual degrees of freedom.
    """

    def __init__(self, covariance: Floats, df: float) -> None:
        deviations = np.sqrt(np.diag(covariance))
        self._loadings = _loadings(covariance / np.outer(deviations, deviations))
        self._df = df

    def p(self, t: float) -> float:
        """The P value of one contrast, adjusted for the others."""
        return _tail(abs(t), self._loadings, self._df)

    def critical(self) -> float:
        """The t that gives simultaneous 95% intervals."""
        return _critical(self._loadings, self._df)


def _loadings(correlation: Floats) -> tuple[float, ...]:
    first, second = np.triu_indices(len(correlation), 1)
    pairs = np.eye(len(correlation))[first] + np.eye(len(correlation))[second]
    logs = np.linalg.lstsq(pairs, np.log(np.abs(correlation[first, second]).clip(1e-6)))[0]
    return tuple(np.exp(logs).clip(max=0.9999).round(10).tolist())


def _tail(t: float, loadings: tuple[float, ...], df: float) -> float:
    low, high = stats.chi2.ppf([1e-14, 1 - 1e-12], df)
    squares = np.geomspace(low, high, 80)
    weights = np.outer(stats.chi2.pdf(squares, df) * squares, stats.norm.pdf(_Z))
    bound = t * np.sqrt(squares / df)[:, None]
    shared = np.array(loadings)[:, None, None]
    own = np.sqrt(1 - shared**2)
    beyond = special.ndtr((shared * _Z - bound) / own) + special.ndtr((-shared * _Z - bound) / own)
    beyond = beyond.clip(1e-300, 1 - 1e-16)
    any_beyond = -np.expm1(np.log1p(-beyond).sum(axis=0))
    # As a multiple of the exact single tail, which keeps very small P values right.
    multiple = (weights * any_beyond).sum() / (weights * beyond.mean(axis=0)).sum()
    return float(min(1, multiple * 2 * stats.t.sf(t, df)))


@functools.lru_cache(maxsize=256)
def _critical(loadings: tuple[float, ...], df: float) -> float:
    return float(optimize.brentq(lambda t: _tail(t, loadings, df) - 0.05, 1.5, 12, xtol=1e-8))
