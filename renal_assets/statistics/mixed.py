"""A linear mixed model of a value over time, with an intercept and a slope for each patient.

All of its other terms are the same throughout a patient's values, so six sums stand for those.
A fit then costs the same for 5 values a patient as for 500, which statsmodels' does not.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, stats

from renal_assets.statistics.design import MIN_PATIENTS, Floats, with_intercept
from renal_assets.statistics.fits import Fit
from renal_assets.statistics.kidney_function import YEAR_DAYS, Point
from renal_assets.statistics.variables import NoEstimateError, Variable

DROPOUT = (
    "Sicker patients were followed for less time, which can bias a slope. "
    "Read it beside the time to kidney_event."
)
_LOWER = np.tril_indices(2)
_ENDED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Course:
    """A variable that is a slope over time. `sums` has a row for each patient with a value."""

    variable: Variable
    sums: pd.DataFrame

    @classmethod
    def of(
        cls, variable: Variable, points: Mapping[str, Sequence[Point]], ended: Sequence[str] = ()
    ) -> "Course":
        """`ended` are the patients whose values stop since their kidneys failed, or they died."""
        rows = {}
        for patient, own in points.items():
            if len(own):
                t, y = np.transpose(own) / [[YEAR_DAYS], [1]]
                rows[patient] = [len(t), t.sum(), t @ t, y.sum(), t @ y, y @ y, t.max()]
        columns = ["n", "t", "tt", "y", "ty", "yy", "span"]
        sums = pd.DataFrame.from_dict(rows, "index", float, columns)
        return cls(variable, sums.assign(ended=sums.index.isin(ended)))


class Slopes:
    """Fitted by REML. Each term and covariate shifts both the level and the slope per year."""

    def __init__(self, sums: pd.DataFrame) -> None:
        n, t, tt, y, ty, yy = sums[["n", "t", "tt", "y", "ty", "yy"]].to_numpy().T
        self._followed, self._sums, self._count = n > 1, sums, n.sum()
        if (followed := self._followed.sum()) < MIN_PATIENTS:
            raise NoEstimateError(
                f"{followed} patients have two values; {MIN_PATIENTS} are needed."
            )
        self._years = np.sqrt(tt.sum() / n.sum())
        self._design = np.array([[n, t / self._years], [t / self._years, tt / self._years**2]]).T
        self._response, self._squares = np.column_stack([y, ty / self._years])[..., None], yy.sum()
        spread = np.where(self._followed, tt - t * t / n, 1)
        self._own = np.column_stack([y / n, (ty - t * y / n) / spread])

    def fit(self, terms: Floats, covariates: Floats) -> Fit:
        with_intercept(terms[self._followed], covariates[self._followed])
        matrix = with_intercept(terms, covariates)
        size = matrix.shape[1]
        try:
            with np.errstate(all="ignore"):
                found = optimize.minimize(
                    lambda entries: self._restricted(entries, matrix)[:2],
                    np.array([2.0, 0, 1]),
                    jac=True,
                    options={"gtol": 1e-7},
                )
                *_, coefficients, covariance = self._restricted(found.x, matrix)
            converged = np.abs(found.jac).max() < 1e-3 and (np.diag(covariance) > 0).all()
        except np.linalg.LinAlgError:
            converged = False
        if not converged:
            raise NoEstimateError("The mixed model does not converge.")
        own = slice(size, size + terms.shape[1])
        return Fit(
            coefficients[own] / self._years,
            covariance[own, own] / self._years**2,
            self._followed.sum() - size,
            {"n_values": self._count},
            (DROPOUT,) * self._loses_the_sick(),
        )

    def summary(self) -> Floats:
        return np.column_stack([self._own[:, 0], stats.rankdata(self._own[:, 1])])

    def _restricted(self, entries: Floats, matrix: Floats) -> tuple[Any, ...]:
        """The REML criterion per patient and its gradient; the fixed effects and their covariance.

        `entries` are the Cholesky factor of the patients' covariance over the residual variance.
        """
        factor, (patients, size) = np.zeros((2, 2)), matrix.shape
        factor[_LOWER] = entries
        relative = factor @ factor.T
        shrinking = np.linalg.inv(inflation := np.eye(2) + self._design @ relative)
        weights, response = shrinking @ self._design, shrinking @ self._response
        gram = np.block(
            [[(matrix.T * weights[:, a, b]) @ matrix for b in range(2)] for a in range(2)]
        )
        inverse, moments = np.linalg.inv(gram), (response[..., 0].T @ matrix).ravel()
        coefficients, df = inverse @ moments, self._count - 2 * size
        squares = self._squares - (self._response * (relative @ response)).sum()
        variance = (squares - moments @ coefficients) / df
        value = np.log(np.linalg.det(inflation)).sum() + np.linalg.slogdet(gram)[1]
        residuals = response - weights @ (matrix @ coefficients.reshape(2, size).T)[..., None]
        leverage = np.einsum(
            "iabq,iq->iab", np.tensordot(matrix, inverse.reshape(2, size, 2, size), (1, 1)), matrix
        )
        slope = weights - weights @ leverage @ weights - residuals * residuals.mT / variance
        return (
            (value + df * np.log(variance)) / patients,
            (2 * slope.mean(axis=0) @ factor)[_LOWER],
            coefficients,
            inverse * variance,
        )

    def _loses_the_sick(self) -> bool:
        """Whether many series were cut short, or the low and the falling ones are the shorter."""
        if self._sums["ended"].mean() >= _ENDED_SHARE:
            return True
        span = self._sums["span"].to_numpy()[self._followed]
        return any(
            stats.spearmanr(span, own, alternative="greater").pvalue < 0.025
            for own in self._own[self._followed].T
            if np.ptp(span) and np.ptp(own)
        )
