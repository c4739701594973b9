"""The area under the ROC curve, with DeLong's (1988) interval."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from renal_assets.statistics.design import Floats


class Interval(NamedTuple):
    """The 95% limits are None where the variance is zero, which would claim certainty."""

    estimate: float
    low: float | None
    high: float | None


def auc(truth: NDArray[np.bool_], score: Floats) -> Interval:
    """For a `score` that is higher where `truth` is."""
    return _interval(*_placements(truth, score), floor=0)


def auc_gain(truth: NDArray[np.bool_], score: Floats, baseline: Floats) -> Interval:
    """The AUC of `score` less that of `baseline`, on the same patients."""
    (cases, controls), (base_cases, base_controls) = (
        _placements(truth, values) for values in (score, baseline)
    )
    return _interval(cases - base_cases, controls - base_controls, floor=-1)


def _placements(truth: NDArray[np.bool_], score: Floats) -> tuple[Floats, Floats]:
    """For each case, and each control, the share of the other class that it is rightly beside."""
    ranks = stats.rankdata(score)
    cases = (ranks[truth] - stats.rankdata(score[truth])) / (~truth).sum()
    controls = 1 - (ranks[~truth] - stats.rankdata(score[~truth])) / truth.sum()
    return cases, controls


def _interval(cases: Floats, controls: Floats, floor: float) -> Interval:
    estimate = float(cases.mean())
    error = np.sqrt(cases.var(ddof=1) / len(cases) + controls.var(ddof=1) / len(controls))
    if error < 1e-12:
        return Interval(estimate, None, None)
    margin = float(stats.norm.ppf(0.975) * error)
    return Interval(estimate, max(floor, estimate - margin), min(1.0, estimate + margin))
