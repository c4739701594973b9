"""Estimated glomerular filtration rate, and its course after a biopsy."""

import math
from collections.abc import Iterable, Sequence
from statistics import linear_regression, median
from typing import Literal

Equation = Literal[2009, 2021]
UMOL_PER_MG_DL = 88.4
ADULT_AGE = 18
YEAR_DAYS = 365.25
ACUTE_DAYS = 90
RECOVERED_EGFR, _SUSTAINED_DAYS = 20, 28
_DECLINE, _FAILED_EGFR = 0.4, 15
Point = tuple[float, float]
"""A day from the biopsy, and its eGFR."""


def ckd_epi(
    creatinine: float, age: float, female: bool, equation: Equation = 2021, black: bool = False
) -> float | None:
    """eGFR in mL/min/1.73 m² from creatinine in mg/dL, or None for a child.

    Inker et al. 2021, or Levey et al. 2009, which alone has a term for race.
    """
    if age < ADULT_AGE:
        return None
    ratio = creatinine / (0.7 if female else 0.9)
    if equation == 2021:
        low, high = (-0.241 if female else -0.302), -1.2
        scale = 142 * 0.9938**age * (1.012 if female else 1)
    else:
        low, high = (-0.329 if female else -0.411), -1.209
        scale = 141 * 0.993**age * (1.018 if female else 1) * (1.159 if black else 1)
    return float(scale * ratio ** (low if ratio < 1 else high))


def nearest_day(
    days: Iterable[float], target: float, window: tuple[int, int], before: float | None = None
) -> float | None:
    """The day nearest `target` inside `window`, and earlier than `before`. Ties go earlier."""
    usable = [d for d in days if window[0] <= d <= window[1] and (before is None or d < before)]
    return min(usable, key=lambda day: (abs(day - target), day), default=None)


def yearly_slope(points: Sequence[Point]) -> float:
    """Change per year along the least-squares line."""
    days, values = zip(*points, strict=True)
    return linear_regression(days, [value - values[0] for value in values]).slope * YEAR_DAYS


def has_recovered(points: Sequence[Point], dialysis: float) -> bool:
    """Whether the values in the year after the acute phase are too good for one on dialysis."""
    later = [point for point in points if 0 <= point[0] - dialysis - ACUTE_DAYS <= YEAR_DAYS]
    return (
        bool(later)
        and max(later)[0] - min(later)[0] >= _SUSTAINED_DAYS
        and median(value for _, value in later) >= RECOVERED_EGFR
    )


def progression_day(baseline: float, points: Sequence[Point]) -> float | None:
    """When eGFR fell by 40%, or under 15 from above that, and stayed there for four weeks."""
    since = None
    for day, value in points:
        if value <= (1 - _DECLINE) * baseline + 1e-9 or value < _FAILED_EGFR <= baseline:
            since = day if since is None else since
            if day - since >= _SUSTAINED_DAYS:
                return since
        else:
            since = None
    return None


def kidney_failure_risk(
    age: float, female: bool, egfr: float, uacr: float, years: int, north_america: bool
) -> float:
    """The four-variable equation of Tangri et al. (2016), at 2 or 5 years. `uacr` is in mg/g."""
    linear = -0.2201 * (age / 10 - 7.036) + 0.2467 * ((not female) - 0.5642)
    linear += -0.5567 * (egfr / 5 - 7.222) + 0.4510 * (math.log(uacr) - 5.137)
    survival = {2: (0.9832, 0.9750), 5: (0.9365, 0.9240)}[years][north_america]
    return -math.expm1(math.log(survival) * math.exp(linear))
