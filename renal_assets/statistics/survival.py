"""Cox models with Efron's ties, and a test of proportional hazards."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from renal_assets.statistics.design import MIN_EVENTS, Flags, Floats, with_intercept
from renal_assets.statistics.fits import Fit, few_events, maximum_likelihood
from renal_assets.statistics.likelihoods import Efron
from renal_assets.statistics.variables import NoEstimateError


@dataclass(frozen=True)
class Cox:
    """Cause-specific: whatever else ends a patient's time is censoring here.

    The first term's hazards are tested for being proportional if `checked`.
    """

    time: Floats
    event: Flags
    checked: bool = True

    def fit(self, terms: Floats, covariates: Floats) -> Fit:
        if (events := int(self.event.sum())) < MIN_EVENTS:
            raise NoEstimateError(f"There are {events} events; {MIN_EVENTS} are needed.")
        matrix, own = with_intercept(terms, covariates)[:, :-1], slice(terms.shape[1])
        coefficients, covariance = maximum_likelihood(Efron(self.time, self.event), matrix, own)
        details, cautions = {"n_events": float(events)}, few_events(events, matrix.shape[1])
        if self.checked:
            p = _proportional_hazards_p(self.time, self.event, matrix, coefficients)
            details["p_proportional"] = p
            cautions += ("The hazards may not be proportional.",) * (p < 0.05)
        return Fit(coefficients[own], covariance, details=details, cautions=cautions)

    def summary(self) -> Floats:
        """The event and its Nelson-Aalen hazard, as White and Royston (2009) advise."""
        model = Efron(self.time, self.event)
        hazard = np.r_[0, model.baseline(np.zeros(len(self.time))).cumsum()]
        return np.column_stack(
            [self.event, hazard[np.searchsorted(model.times, self.time, "right")]]
        )


def _proportional_hazards_p(
    time: Floats, event: Flags, terms: Floats, coefficients: Floats
) -> float:
    """Grambsch and Therneau's score test that the first term's effect drifts with 1 - KM(t)."""
    risk = np.exp(terms @ coefficients)
    size = terms.shape[1]
    gradient, information, surviving = 0.0, np.zeros((size + 1, size + 1)), 1.0
    for moment in np.unique(time[event]):
        at_risk = time >= moment
        failed = (event & (time == moment))[at_risk]
        columns = np.column_stack([terms[at_risk], (1 - surviving) * terms[at_risk, 0]])
        gradient += columns[failed, -1].sum()
        for gone in np.arange(failed.sum()) / failed.sum():
            weights = risk[at_risk] * (1 - gone * failed)
            weights /= weights.sum()
            mean = weights @ columns
            gradient -= mean[-1]
            information += (columns.T * weights) @ columns - np.outer(mean, mean)
        surviving *= 1 - failed.mean()
    if np.linalg.matrix_rank(information) <= size:
        return float("nan")
    return float(stats.chi2.sf(gradient**2 * np.linalg.inv(information)[-1, -1], 1))
