"""What any regression gives for the terms that are tested, and the models that give it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np
from scipy import special
from statsmodels.regression.linear_model import OLS

from renal_assets.statistics.design import (
    MIN_EVENTS,
    Flags,
    Floats,
    require_spread,
    with_intercept,
)
from renal_assets.statistics.likelihoods import Binomial, Likelihood, maximize
from renal_assets.statistics.variables import NoEstimateError, Row

_EVENTS_PER_TERM = 10
_LARGE_SAMPLE = 1e13


@dataclass(frozen=True)
class Fit:
    """Wald's tests and intervals, on `df` degrees of freedom. `details` are further columns."""

    coefficients: Floats
    covariance: Floats
    df: float = _LARGE_SAMPLE
    details: Row = field(default_factory=dict)
    cautions: tuple[str, ...] = ()

    def term(self, index: int = 0, unit: float = 1, critical: float | None = None) -> Row:
        """One coefficient over `unit`, with its 95% interval."""
        estimate = self.coefficients[index] / unit
        error = np.sqrt(self.covariance[index, index]) / unit
        margin = error * (critical or special.stdtrit(self.df, 0.975))
        p = 2 * special.stdtr(self.df, -abs(estimate / error))
        limits = {"ci_low": estimate - margin, "ci_high": estimate + margin}
        return {"estimate": estimate, "se": error, "p": p} | limits

    def wald(self, contrasts: Floats | None = None) -> Row:
        """The test that all terms, or all of these contrasts, are 0, and the variance at stake."""
        contrasts = np.eye(len(self.coefficients)) if contrasts is None else contrasts
        values, count = contrasts @ self.coefficients, len(contrasts)
        square = values @ np.linalg.solve(contrasts @ self.covariance @ contrasts.T, values)
        p = special.fdtrc(count, self.df, square / count)
        return {"p": p, "partial_r2": square / (square + self.df)}

    @classmethod
    def pooled(cls, fits: Sequence[Self]) -> Self:
        """Over imputations, by Rubin's rules, with Barnard and Rubin's degrees of freedom."""
        estimates, count, df = np.array([fit.coefficients for fit in fits]), len(fits), fits[0].df
        within = np.mean([fit.covariance for fit in fits], axis=0)
        between = (1 + 1 / count) * np.atleast_2d(np.cov(estimates.T))
        lost = max(np.trace(np.linalg.solve(within + between, between)) / len(within), 1e-4)
        observed = (df + 1) / (df + 3) * df * (1 - lost)
        df = 1 / (lost**2 / (count - 1) + 1 / observed)
        details = {key: np.median([fit.details[key] for fit in fits]) for key in fits[0].details}
        return cls(estimates.mean(axis=0), within + between, df, details, fits[0].cautions)


class Model(Protocol):
    """An outcome of some patients, none of whose values is missing."""

    def fit(self, terms: Floats, covariates: Floats) -> Fit:
        """For (n, k) terms of about unit spread."""

    def summary(self) -> Floats:
        """(n,) or (n, q): the outcome, as an imputation of covariates must know it."""


@dataclass(frozen=True)
class Linear:
    values: Floats

    def fit(self, terms: Floats, covariates: Floats) -> Fit:
        require_spread(self.values, "The value compared")
        fit = OLS(self.values, with_intercept(terms, covariates), hasconst=True).fit()
        if fit.ssr <= 1e-20 * fit.centered_tss:
            raise NoEstimateError("The fit is perfect, which leaves no error to judge it by.")
        own = slice(terms.shape[1])
        return Fit(fit.params[own], fit.cov_params()[own, own], fit.df_resid, {"r2": fit.rsquared})

    def summary(self) -> Floats:
        return self.values


@dataclass(frozen=True)
class Logistic:
    truth: Flags

    def fit(self, terms: Floats, covariates: Floats) -> Fit:
        fewer = min(self.truth.sum(), (~self.truth).sum())
        if fewer < MIN_EVENTS:
            raise NoEstimateError(f"An odds ratio needs {MIN_EVENTS} patients at each level.")
        matrix, own = with_intercept(terms, covariates), slice(terms.shape[1])
        coefficients, covariance = maximum_likelihood(Binomial(self.truth), matrix, own)
        details, cautions = {"n_events": self.truth.sum()}, few_events(fewer, matrix.shape[1] - 1)
        return Fit(coefficients[own], covariance, details=details, cautions=cautions)

    def summary(self) -> Floats:
        return self.truth.astype(float)


def maximum_likelihood(likelihood: Likelihood, matrix: Floats, own: slice) -> tuple[Floats, Floats]:
    """All coefficients, and the covariance of `own`.

    A covariate's level without events has no finite coefficient, which leaves `own` as they are.
    """
    found = maximize(likelihood, matrix, np.full(matrix.shape[1], 1e-8))
    covariance = np.linalg.pinv(found.information, 1e-15, hermitian=True)[own, own]
    variances = np.diag(covariance)
    if not (found.converged and (variances > 0).all() and variances.max() < 50**2):
        raise NoEstimateError("The model does not converge: a term tells the outcome perfectly.")
    return found.coefficients, covariance.astype(float)


def few_events(events: int, terms: int) -> tuple[str, ...]:
    return (f"Under {_EVENTS_PER_TERM} events per term.",) * bool(events < _EVENTS_PER_TERM * terms)
