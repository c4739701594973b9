"""Cox models with Efron's ties, and a test of proportional hazards."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

from renal_assets.statistics.design import Floats, require_spread, with_intercept
from renal_assets.statistics.linear import Row
from renal_assets.statistics.variables import NoEstimateError

MIN_EVENTS = 5
_EVENTS_PER_TERM = 10
_NO_MAXIMUM = "The model does not converge: a term orders the events perfectly."


def cox(time: Floats, event: NDArray[np.bool_], score: Floats, covariates: Floats) -> Row:
    """The log hazard ratio per unit of `score`, with Wald's interval and test."""
    events = int(event.sum())
    if (time < 0).any():
        raise NoEstimateError("A time to the event is negative.")
    if events < MIN_EVENTS:
        raise NoEstimateError(f"There are {events} events; {MIN_EVENTS} are needed.")
    require_spread(score, "The score")
    spread = score.std(ddof=1)
    terms = with_intercept((score - score.mean()) / spread, covariates)[:, :-1]
    # Only the order of the times counts. Ranks keep a patient with time zero in the model.
    ranks = stats.rankdata(time, "dense")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            fit = PHReg(ranks, terms, status=event, ties="efron").fit(maxiter=30)
            errors = fit.bse
        except np.linalg.LinAlgError:
            raise NoEstimateError(_NO_MAXIMUM) from None
        if not (np.abs(fit.model.score(fit.params)).max() < 1e-6 and (errors < 50).all()):
            raise NoEstimateError(_NO_MAXIMUM)
    low, high = fit.conf_int()[0] / spread
    proportional = _proportional_hazards_p(ranks, event, terms, fit.params)
    cautions = []
    if proportional < 0.05:
        cautions.append("The hazards may not be proportional.")
    if events < _EVENTS_PER_TERM * terms.shape[1]:
        cautions.append(f"Under {_EVENTS_PER_TERM} events per term.")
    return {
        "estimate": fit.params[0] / spread,
        "se": errors[0] / spread,
        "ci_low": low,
        "ci_high": high,
        "p": fit.pvalues[0],
        "score_sd": spread,
        "n_events": events,
        "p_proportional": proportional,
        "caution": " ".join(cautions) or None,
    }


def _proportional_hazards_p(
    time: Floats, event: NDArray[np.bool_], terms: Floats, coefficients: Floats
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
            gradient -= np.average(columns[:, -1], weights=weights)
            information += np.cov(columns.T, aweights=weights, ddof=0)
        surviving *= 1 - failed.mean()
    if np.linalg.matrix_rank(information) <= size:
        return float("nan")
    return float(stats.chi2.sf(gradient**2 * np.linalg.inv(information)[-1, -1], 1))
