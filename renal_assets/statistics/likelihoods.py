"""Normal, logistic and Cox likelihoods, and their maximum under a ridge for each term.

scikit-learn has one penalty for all terms and no Cox model, and statsmodels' Cox model is too
slow for the thousands of fits of a cross-validation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from renal_assets.statistics.design import Flags, Floats

_MAX_STEPS, _MAX_HALVINGS = 40, 30


class Curvature(NamedTuple):
    """A log-likelihood, its gradient, and its negative Hessian."""

    value: float
    gradient: Floats
    information: Floats


@dataclass(frozen=True)
class Normal:
    """At a variance of 1."""

    values: Floats

    def at(self, matrix: Floats, linear: Floats) -> Curvature:
        residuals = self.values - linear
        return Curvature(float(-residuals @ residuals / 2), residuals @ matrix, matrix.T @ matrix)


@dataclass(frozen=True)
class Binomial:
    truth: Flags

    def at(self, matrix: Floats, linear: Floats) -> Curvature:
        probability = expit(linear)
        value = linear @ self.truth - np.logaddexp(0, linear).sum()
        weighted = matrix * np.sqrt(probability * (1 - probability))[:, None]
        return Curvature(value, (self.truth - probability) @ matrix, weighted.T @ weighted)


class Efron:
    """Cox's partial likelihood, with Efron's ties. `times` are those of the events, each once."""

    def __init__(self, time: Floats, event: Flags) -> None:
        self.times, ties = np.unique(time[event], return_counts=True)
        self._event, self._latest_first = event, np.argsort(-time, kind="stable")
        self._failures = np.flatnonzero(event)[np.argsort(time[event], kind="stable")]
        self._starts = np.cumsum(ties) - ties
        self._tie = np.repeat(np.arange(len(ties)), ties)
        self._gone = (np.arange(len(self._tie)) - self._starts[self._tie]) / ties[self._tie]
        self._n_at_risk = len(time) - np.searchsorted(np.sort(time), self.times)
        self._n_passed = np.searchsorted(self.times, time, "right")

    def at(self, matrix: Floats, linear: Floats) -> Curvature:
        linear = linear - linear.max()
        risk = np.exp(linear).clip(1e-300)
        totals = self._at_risk(risk[:, None])[:, 0]
        means = self._at_risk(risk[:, None] * matrix) / totals[:, None]
        hazard, spared = (self._by_time(top / totals) for top in (1, self._gone))
        own = np.r_[0, hazard.cumsum()][self._n_passed]
        expected = risk * (own - self._event * np.r_[0, spared][self._n_passed])
        weighted = matrix * np.sqrt(expected)[:, None]
        return Curvature(
            linear[self._event].sum() - np.log(totals).sum(),
            (self._event - expected) @ matrix,
            weighted.T @ weighted - means.T @ means,
        )

    def baseline(self, linear: Floats) -> Floats:
        """The hazard at each of `times`, for a linear predictor of 0."""
        return self._by_time(1 / self._at_risk(np.exp(linear)[:, None])[:, 0])

    def _at_risk(self, values: Floats) -> Floats:
        """For each event, the sum over those at risk, less a share of the events tied with it."""
        everyone = values[self._latest_first].cumsum(axis=0)[self._n_at_risk - 1]
        tied = self._by_time(values[self._failures])
        return np.asarray(everyone[self._tie] - self._gone[:, None] * tied[self._tie])

    def _by_time(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._starts) if len(values) else values


Likelihood = Normal | Binomial | Efron


class Maximum(NamedTuple):
    """`value` and `information` include the penalty."""

    coefficients: Floats
    value: float
    information: Floats
    converged: bool


def maximize(
    likelihood: Likelihood, matrix: Floats, penalties: Floats, start: Floats | None = None
) -> Maximum:
    """The log-likelihood less half of each penalty times its squared coefficient, by Newton."""

    def penalized(coefficients: Floats) -> Curvature:
        value, gradient, information = likelihood.at(matrix, matrix @ coefficients)
        pull = penalties * coefficients
        return Curvature(
            value - float(pull @ coefficients) / 2,
            gradient - pull,
            information + np.diag(penalties),
        )

    best = np.zeros(matrix.shape[1]) if start is None else start
    here = penalized(best)
    for _ in range(_MAX_STEPS):
        try:
            step = np.linalg.solve(here.information, here.gradient)
        except np.linalg.LinAlgError:
            break
        if np.abs(step).max(initial=0) < 1e-7:
            return Maximum(best + step, here.value, here.information, True)
        for _ in range(_MAX_HALVINGS):
            if (there := penalized(best + step)).value >= here.value - 1e-9:
                break
            step /= 2
        else:
            break
        best, here = best + step, there
    return Maximum(best, here.value, here.information, False)
