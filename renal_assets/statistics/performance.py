"""How well held-out predictions do, and what they gain over the best simpler model."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import logit

from renal_assets.statistics.design import MIN_EVENTS, Floats, is_constant
from renal_assets.statistics.discrimination import Measure, auc
from renal_assets.statistics.endpoints import Binary, Censored, Continuous, Endpoint, Predicted
from renal_assets.statistics.likelihoods import maximize
from renal_assets.statistics.variables import Row

CHANCE = "chance"
_PER_GROUP, _MAX_GROUPS = 20, 10


def performance(endpoint: Endpoint, predicted: Predicted, threshold: float | None = None) -> Row:
    """A patient is called a case from `threshold`, or else from the outcome's prevalence.

    A ready-made score ranks the patients, and its `value` is NaN.
    """
    row = _columns(endpoint.measure, endpoint.discrimination(predicted.score))
    row["measure"] = endpoint.measure
    if isinstance(endpoint, Censored):
        row["horizon"] = endpoint.horizon
        if not (at_horizon := _auc_at_horizon(endpoint, predicted)):
            return row
        row |= _columns("auc", at_horizon)
    if np.isnan(value := predicted.value).any():
        return row
    row["calibration_slope"] = _calibration_slope(endpoint, predicted)
    if isinstance(endpoint, Continuous):
        return row | {"rmse": np.sqrt(np.mean((endpoint.values - value) ** 2))}
    cases, weights = endpoint.cases()
    row["brier"] = np.mean(weights * (cases - value) ** 2)
    row["observed_over_expected"] = endpoint.observed() / value.mean() if value.any() else None
    if isinstance(endpoint, Binary):
        called = value >= (threshold := endpoint.observed() if threshold is None else threshold)
        row |= {"threshold": threshold, "accuracy": (called == cases).mean()}
        row |= {"sensitivity": called[cases].mean(), "specificity": (~called[~cases]).mean()}
    return row


def gains(endpoint: Endpoint, predicted: Predicted, rivals: Mapping[str, Predicted]) -> Row:
    """Over the best of `rivals`, or over chance if held-out noise has put them all below it."""
    level = np.full(len(endpoint), endpoint.observed() if isinstance(endpoint, Continuous) else 0.0)
    rivals = {**rivals, CHANCE: Predicted(level, level)}
    measures = {name: endpoint.discrimination(own.score) for name, own in rivals.items()}
    best = max(measures, key=lambda name: measures[name].estimate)
    row = _columns("gain", endpoint.discrimination(predicted.score) - measures[best])
    if isinstance(endpoint, Censored) and (own := _auc_at_horizon(endpoint, predicted)):
        others = filter(None, (_auc_at_horizon(endpoint, rival) for rival in rivals.values()))
        row |= _columns("auc_gain", own - max(others, key=lambda other: other.estimate))
    return row | {"comparator": best}


def calibration(endpoint: Endpoint, value: Floats) -> Iterator[Row]:
    """Groups of equal size, from the lowest predictions up."""
    count = min(_MAX_GROUPS, max(2, len(value) // _PER_GROUP))
    for number, rows in enumerate(np.array_split(np.argsort(value, kind="stable"), count), start=1):
        means = {"predicted": value[rows].mean(), "observed": endpoint.among(rows).observed()}
        yield {"risk_group": number, "n": len(rows)} | means


def _auc_at_horizon(endpoint: Censored, predicted: Predicted) -> Measure | None:
    """Cases have the event by then. Controls do not, and include those with the competing one."""
    cases, weights = endpoint.cases()
    if min(cases.sum(), (endpoint.time > endpoint.horizon).sum()) < MIN_EVENTS:
        return None
    return auc(
        cases, predicted.score if np.isnan(predicted.value).any() else predicted.value, weights
    )


def _calibration_slope(endpoint: Endpoint, predicted: Predicted) -> float | None:
    linear = predicted.score
    if isinstance(endpoint, Binary):
        linear = logit(linear.clip(1e-6, 1 - 1e-6))
    if is_constant(linear):
        return None
    terms = np.column_stack([linear - linear.mean(), np.ones(len(linear))])
    terms = terms[:, : 1 if isinstance(endpoint, Censored) else 2]
    found = maximize(endpoint.likelihood(), terms, np.zeros(terms.shape[1]))
    return float(found.coefficients[0]) if found.converged else None


def _columns(name: str, measure: Measure) -> Row:
    prefix = "" if name == "auc" else f"{name}_"
    return dict(zip((name, f"{prefix}ci_low", f"{prefix}ci_high"), measure.interval(), strict=True))
