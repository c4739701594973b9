"""Kaplan-Meier and cumulative incidence curves."""

import numpy as np
import pandas as pd
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

from renal_assets.statistics.design import CENSORED, EVENT, Flags, Floats, Rows

_Z = 1.959963984540054


def curves(time: Floats, ending: Rows) -> pd.DataFrame:
    """A row for each time at which a patient's follow-up ends. Limits are log-log, at 95%."""
    times, place = np.unique(time, return_inverse=True)
    table = {"time": times, "n_at_risk": np.bincount(place)[::-1].cumsum()[::-1]}
    table["n_events"] = np.bincount(place, ending == EVENT)
    survival, error = _kaplan_meier(time, ending == EVENT, times)
    incidence, spread = 1 - survival, error
    if (ending > EVENT).any():
        with np.errstate(all="ignore"):
            fit = CumIncidenceRight(time, ending)
        incidence, spread = (_step(fit.times, v[0], times, 0) for v in (fit.cinc, fit.cinc_se))
    for name, value, se in (("survival", survival, error), ("incidence", incidence, spread)):
        is_incidence = name == "incidence"
        free = np.clip(1 - value if is_incidence else value, 0, 1)
        with np.errstate(all="ignore"):
            power = np.exp(_Z * se / (free * -np.log(free)))
            low, high = (
                np.where((free > 0) & (free < 1), free**p, np.nan) for p in (power, 1 / power)
            )
        low, high = (1 - high, 1 - low) if is_incidence else (low, high)
        table |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return pd.DataFrame(table)


def incidence_by(horizon: float, time: Floats, ending: Rows) -> float:
    """NaN if the last patient was lost before then."""
    table = curves(time, ending)
    if time.max() < horizon and ending[time.argmax()] == CENSORED:
        return np.nan
    return float(_step(table["time"], table["incidence"], np.array([horizon]), 0)[0])


def censoring_weights(horizon: float, time: Floats, ending: Rows) -> Floats:
    """One over the chance of not being lost first. 0 for a patient who was, by the horizon."""
    lost = ending == CENSORED
    # An event comes before a loss at the same time.
    order = 2.0 * np.searchsorted(np.unique(time), time) + lost
    end = 2.0 * np.searchsorted(np.unique(time), horizon, "right") - 0.5
    followed = _kaplan_meier(order, lost, np.minimum(order, end))[0]
    return np.divide(1, followed, out=np.zeros(len(time)), where=~lost | (time > horizon))


def _kaplan_meier(time: Floats, event: Flags, at: Floats) -> tuple[Floats, Floats]:
    if not event.any():
        return np.ones(len(at)), np.zeros(len(at))
    with np.errstate(all="ignore"):
        fit = SurvfuncRight(time, event)
    return _step(fit.surv_times, fit.surv_prob, at, 1), _step(
        fit.surv_times, fit.surv_prob_se, at, 0
    )


def _step(times: Floats, values: Floats, at: Floats, first: float) -> Floats:
    return np.asarray(np.r_[first, values][np.searchsorted(times, at, "right")])
