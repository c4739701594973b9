"""Estimated glomerular filtration rate, and its course in the year after a biopsy."""

from collections.abc import Iterable
from typing import Literal

Equation = Literal[2009, 2021]
UMOL_PER_MG_DL = 88.4
ADULT_AGE = 18
YEAR_DAYS = 365.25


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
    days: Iterable[int], target: float, window: tuple[int, int], before: int | None = None
) -> int | None:
    """The day nearest `target` inside `window`, and earlier than `before`. Ties go earlier."""
    usable = [d for d in days if window[0] <= d <= window[1] and (before is None or d < before)]
    return min(usable, key=lambda day: (abs(day - target), day), default=None)


def yearly_slope(first: tuple[float, float], second: tuple[float, float]) -> float:
    """Change per year between two (day, eGFR) points."""
    return (second[1] - first[1]) / (second[0] - first[0]) * YEAR_DAYS
