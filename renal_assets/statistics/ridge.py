"""A regression in which the scores share a ridge penalty, and the other terms have none."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from renal_assets.statistics.design import Flags, Floats
from renal_assets.statistics.likelihoods import Efron, Likelihood, Normal, maximize
from renal_assets.statistics.predictors import medians

FINITE = 0.1
"""The penalty of the other terms, which only keeps one finite that tells the outcome perfectly."""
_PENALTIES = 10 ** np.arange(4, -0.6, -0.5)
_LIGHT, _MAX_FREED, _HOPELESS = 2, 3, 3
_MAX_DEVIATIONS = 5


@dataclass(frozen=True)
class Regression:
    """Plain arrays, which can be stored.

    Attributes:
        medians: (columns,) what stands in for a missing value.
        limits: (columns,) how many deviations from the mean a value may count for.
        coefficients: (causes, columns + 1) per deviation, with the intercept last.
        hazards: (causes, times) of a Cox model, at each event up to the horizon.
    """

    medians: Floats
    means: Floats
    deviations: Floats
    limits: Floats
    coefficients: Floats
    hazards: Floats

    @classmethod
    def scaled_to(cls, matrix: Floats, penalized: Flags) -> Self:
        """With nothing fitted yet."""
        filled = np.where(np.isnan(matrix), middle := medians(matrix), matrix)
        means, deviations = filled.mean(axis=0), filled.std(axis=0)
        deviations[deviations <= 1e-12 * np.maximum(1, np.abs(means))] = np.inf
        limits = np.where(penalized, _MAX_DEVIATIONS, np.inf)
        return cls(middle, means, deviations, limits, np.empty((0, 0)), np.empty((0, 0)))

    def fitted(self, matrix: Floats, *likelihoods: Likelihood) -> Self:
        terms, penalized = self.terms(matrix), np.isfinite(self.limits)
        found = [_most_evident(own, terms, penalized).coefficients for own in likelihoods]
        return replace(self, coefficients=np.array(found))

    def terms(self, matrix: Floats) -> Floats:
        standard = (np.where(np.isnan(matrix), self.medians, matrix) - self.means) / self.deviations
        return np.column_stack([standard.clip(-self.limits, self.limits), np.ones(len(matrix))])

    def linear(self, matrix: Floats) -> Floats:
        """(causes, n)."""
        return self.coefficients @ self.terms(matrix).T


class _Trial(NamedTuple):
    evidence: float
    coefficients: Floats


def _most_evident(likelihood: Likelihood, terms: Floats, penalized: Flags) -> _Trial:
    """At the penalty with the highest marginal likelihood.

    Scores that add nothing get the largest, and the model is then the one without them. A ridge
    would drown one telling score among many, so up to three may leave it for a light one. Each
    must raise the marginal likelihood by a factor of the number of scores.
    """
    intercept = 1 if isinstance(likelihood, Efron) else 1e-8  # it cancels in a Cox model
    freed, price = np.zeros_like(penalized), np.log(max(penalized.sum(), 1))

    def trial(penalty: float, start: _Trial | None) -> _Trial:
        penalties = np.r_[np.select([freed, penalized], [_LIGHT, penalty], FINITE), intercept]
        found = maximize(likelihood, terms, penalties, start.coefficients if start else None)
        value = found.value
        if isinstance(likelihood, Normal):  # its variance is not known
            value = -(len(terms) - 1) / 2 * np.log(max(-value, 1e-300))
        laplace = (np.log(penalties).sum() - np.linalg.slogdet(found.information)[1]) / 2
        return _Trial(value + laplace - price * freed.sum(), found.coefficients)

    best = without = trial(_PENALTIES[0], None)
    while (shared := penalized & ~freed).any():
        latest = without
        for penalty in _PENALTIES[1:]:
            latest = trial(penalty, latest)
            best = max(best, latest, key=lambda own: own.evidence)
            if latest.evidence < best.evidence - _HOPELESS and latest.evidence < without.evidence:
                break
        freed[np.argmax(np.abs(without.coefficients[:-1]) * shared)] = True
        with_it = trial(_PENALTIES[0], without)
        if freed.sum() > _MAX_FREED or with_it.evidence < without.evidence:
            break
        best, without = max(best, with_it, key=lambda own: own.evidence), with_it
    return best
