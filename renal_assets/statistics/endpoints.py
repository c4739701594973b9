"""The three kinds of outcome that are predicted: how each is fitted, and how it is judged."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, logit

from renal_assets.statistics.curves import censoring_weights, incidence_by
from renal_assets.statistics.design import (
    COMPETING,
    EVENT,
    MIN_EVENTS,
    Flags,
    Floats,
    Rows,
    is_constant,
)
from renal_assets.statistics.discrimination import Measure, auc, concordance, explained_variance
from renal_assets.statistics.likelihoods import Binomial, Efron, Likelihood, Normal
from renal_assets.statistics.ridge import Regression
from renal_assets.statistics.variables import NoEstimateError

MIN_PATIENTS = 20


class Predicted(NamedTuple):
    """For each patient: what ranks them, and the probability or value that is predicted."""

    score: Floats
    value: Floats


@dataclass(frozen=True)
class Binary:
    truth: Flags
    measure: ClassVar[str] = "auc"

    def __len__(self) -> int:
        return len(self.truth)

    def among(self, rows: Rows | Flags) -> "Binary":
        return Binary(self.truth[rows])

    def strata(self) -> Flags:
        return self.truth

    def require(self, patients: int) -> None:
        cases = int(self.truth.sum())
        if len(self) < patients or min(cases, len(self) - cases) < MIN_EVENTS:
            raise NoEstimateError(
                f"{cases} of {len(self)} patients have the outcome. A model needs "
                f"{f'{patients} patients, ' * bool(patients)}{MIN_EVENTS} with it and "
                f"{MIN_EVENTS} without."
            )

    def likelihood(self) -> Likelihood:
        return Binomial(self.truth)

    def fit(self, scaled: Regression, matrix: Floats) -> Regression:
        return scaled.fitted(matrix, self.likelihood())

    def predict(self, model: Regression, matrix: Floats, trained: Rows | None = None) -> Predicted:
        """Moved from the prevalence in `trained` to that in all.

        Otherwise a fold that holds more cases would score all of them lower.
        """
        shift = (
            0 if trained is None else logit(self.truth.mean()) - logit(self.truth[trained].mean())
        )
        return Predicted(probability := expit(model.linear(matrix)[0] + shift), probability)

    def discrimination(self, score: Floats) -> Measure:
        return auc(self.truth, score)

    def cases(self) -> tuple[Flags, Floats]:
        """Who has the outcome, and each patient's weight."""
        return self.truth, np.ones(len(self))

    def observed(self) -> float:
        return float(self.truth.mean())


@dataclass(frozen=True)
class Censored:
    """A time to an event, whose probability by `horizon` allows for the competing one."""

    time: Floats
    ending: Rows
    horizon: float
    measure: ClassVar[str] = "c_index"

    def __len__(self) -> int:
        return len(self.time)

    def among(self, rows: Rows | Flags) -> "Censored":
        return Censored(self.time[rows], self.ending[rows], self.horizon)

    def strata(self) -> Flags:
        return np.asarray(self.ending == EVENT)

    def require(self, patients: int) -> None:
        events = int(self.strata().sum())
        if len(self) < patients or events < MIN_EVENTS or is_constant(self.time):
            raise NoEstimateError(
                f"{events} of {len(self)} patients have the event. A model needs "
                f"{f'{patients} patients, ' * bool(patients)}{MIN_EVENTS} events and times that "
                "differ."
            )

    def likelihood(self, cause: int = EVENT) -> Efron:
        return Efron(self.time, self.ending == cause)

    def fit(self, scaled: Regression, matrix: Floats) -> Regression:
        """A competing event that few have is given the same hazard in every patient."""
        causes = [self.likelihood(), self.likelihood(COMPETING)]
        modelled = 2 if (self.ending == COMPETING).sum() >= 2 * MIN_EVENTS else 1
        model = scaled.fitted(matrix, *causes[:modelled])
        model = replace(model, coefficients=np.pad(model.coefficients, ((0, 2 - modelled), (0, 0))))
        times = np.union1d(*(cause.times for cause in causes))
        hazards = np.zeros((2, len(times)))
        for row, cause, linear in zip(hazards, causes, model.linear(matrix), strict=True):
            row[np.searchsorted(times, cause.times)] = cause.baseline(linear)
        return replace(model, hazards=hazards[:, times <= self.horizon])

    def predict(self, model: Regression, matrix: Floats, _trained: Rows | None = None) -> Predicted:
        linear = model.linear(matrix)
        own, other = np.exp(linear.clip(-300, 300))[..., None] * model.hazards[:, None]
        either = own + other
        ending = np.exp(either - either.cumsum(axis=1)) * -np.expm1(-either)
        return Predicted(linear[0], (ending * own / either).sum(axis=1))

    def discrimination(self, score: Floats) -> Measure:
        return concordance(self.time, self.strata(), score)

    def cases(self) -> tuple[Flags, Floats]:
        weights = censoring_weights(self.horizon, self.time, self.ending)
        return self.strata() & (self.time <= self.horizon), weights

    def observed(self) -> float:
        return incidence_by(self.horizon, self.time, self.ending)


@dataclass(frozen=True)
class Continuous:
    values: Floats
    measure: ClassVar[str] = "r2"

    def __len__(self) -> int:
        return len(self.values)

    def among(self, rows: Rows | Flags) -> "Continuous":
        return Continuous(self.values[rows])

    def strata(self) -> Flags:
        """The upper half, so that the folds have like means."""
        return np.argsort(np.argsort(self.values, kind="stable")) >= len(self) / 2

    def require(self, patients: int) -> None:
        if len(self) < (least := max(patients, 2 * MIN_EVENTS)) or is_constant(self.values):
            raise NoEstimateError(
                f"{len(self)} patients have a value. A model needs {least} who differ."
            )

    def likelihood(self) -> Likelihood:
        return Normal(self.values)

    def fit(self, scaled: Regression, matrix: Floats) -> Regression:
        unit = self.values.std()
        model = scaled.fitted(matrix, Normal(self.values / unit))
        return replace(model, coefficients=model.coefficients * unit)

    def predict(self, model: Regression, matrix: Floats, _trained: Rows | None = None) -> Predicted:
        return Predicted(value := model.linear(matrix)[0], value)

    def discrimination(self, score: Floats) -> Measure:
        return explained_variance(self.values, score)

    def observed(self) -> float:
        return float(self.values.mean())


Endpoint = Binary | Censored | Continuous
