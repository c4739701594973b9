"""What became of a patient's kidneys: the slope of eGFR, and the time to progression."""

import datetime as dt
import functools
import math
import re
from collections.abc import Sequence

from renal_assets.statistics.kidney_function import (
    ACUTE_DAYS,
    RECOVERED_EGFR,
    YEAR_DAYS,
    Point,
    has_recovered,
    progression_day,
    yearly_slope,
)
from renal_assets.study.analysis_settings import TimeToEvent
from renal_assets.study.clinical.egfr import EgfrValues, day_of
from renal_assets.study.clinical.records import (
    ENDINGS,
    HeldError,
    MissingError,
    Record,
    find_column,
    variable_name,
)

FAILURES = ("dialysis", "transplant", "kidney_failure")
DEATHS = ("death", "died", "dead", "deceased")
_FAILURE = re.compile(
    r"((graft|kidney|renal)_)?(failure|loss)|eskd|esrd|krt|rrt|dialysis|transplant"
)
_NO = ("no", "0", "none", "negative", "-")
_YES = ("yes", "1")
_ALREADY_FAILED = "The kidneys had failed by the day of the biopsy."


class FollowUp:
    """One biopsy's. The `declared` times to events may date a failure, death or last contact."""

    def __init__(self, record: Record, values: EgfrValues, declared: Sequence[TimeToEvent]) -> None:
        self._record, self._values, self._declared = record, values, declared
        self._given, self._settings = values.given, values.settings
        self._year = sum(self._settings.follow_up_days) / 2

    def slope(self) -> tuple[float | None, bool]:
        """Per year, and whether the kidneys failed within the first."""
        record, values, window = self._record, self._values, self._settings.follow_up_days
        if self._undated and record.values.get("egfr_slope") is None:
            raise HeldError(self._undated)
        (failure, dialysis), course = self.interruptions, list[Point]()
        if failure is not None and failure <= 0:
            raise MissingError(_ALREADY_FAILED)
        if failure is None or failure > self._year:
            if "egfr_slope" in self._given:
                if (given := values.number(record, "egfr_slope")) is not None:
                    return given, False
            elif "egfr_one_year" in self._given:
                first, later = (values.number(record, n) for n in ("egfr", "egfr_one_year"))
                if first is not None and later is not None:
                    return later - first, False
            elif self._settings.slope == "all values":
                course = self._later
            elif end := values.nearest(record, self._year, window, failure):
                course = [end]
        is_long = bool(course) and course[-1][0] >= window[0]
        if not is_long and failure is not None and failure <= window[1]:
            egfr = self._first[1] if self._first else values.number(record, "egfr")
            return (None if egfr is None else -egfr * YEAR_DAYS / max(self._year, failure)), True
        if not is_long:
            raise self._missing(f"No eGFR of the follow-up, from day {window[0]}.")
        if not (start := values.first(record, dialysis or failure)):
            raise self._missing("No eGFR at the biopsy.")
        return yearly_slope([start, *course]), False

    def course(self) -> tuple[list[Point], bool]:
        """The values that count, and whether a failure or death ended them."""
        failure = self.interruptions[0]
        if (failure is not None and failure <= 0) or not self._values.lab_days(self._record):
            return [], False
        first = [self._first] if self._first else []
        return first + self._later, failure is not None or self._death is not None

    def endpoint(self) -> tuple[float, str]:
        """The years to progression, death or the last contact, and which of them it was."""
        if self._undated:
            raise HeldError(self._undated)
        failure, death, days = self.interruptions[0], self._death, self._days
        if failure is not None and failure <= 0:
            raise MissingError(_ALREADY_FAILED)
        events, seen = [failure], [days.get("last_seen")]
        if self._values.has_labs:
            if not self._first:
                raise self._missing("No eGFR at the biopsy.")
            events.append(progression_day(self._first[1], self._later))
            seen += [day for day, _ in self._later[-1:]]
        if known := [day for day in events if day is not None]:
            day, ending = min(known), ENDINGS[1]
        else:
            day = death if death is not None else max(filter(None, seen), default=0)
            has_died = any(str(self._record.get(name)).casefold() in _YES for name in DEATHS)
            ending = ENDINGS[2 if has_died or death is not None else 0]
        if death is not None and death < max(day, 0):
            raise HeldError(
                f"{self._record.where}: the death is before the biopsy or a later event. Correct "
                "it."
            )
        if day <= 0 and ending == ENDINGS[0]:
            raise self._missing("No follow-up after the biopsy.")
        return day / YEAR_DAYS, ending

    @functools.cached_property
    def interruptions(self) -> tuple[float | None, float | None]:
        """The day on which the kidneys failed, and that of a dialysis that they recovered from."""
        days = {name: day for name, day in self._days.items() if name in FAILURES}
        dialysis = days.get("dialysis", 0)
        lasting = min((day for name, day in days.items() if name != "dialysis"), default=None)
        until = math.inf if lasting is None else lasting
        if self._settings.slope == "all values" and 0 < dialysis < until:
            at_a_year = self._record.values.get("egfr_one_year")
            if has_recovered(self._values.between(self._record, dialysis, lasting), dialysis) or (
                isinstance(at_a_year, float)
                and at_a_year >= RECOVERED_EGFR
                and dialysis + ACUTE_DAYS <= self._year < until
            ):
                return lasting, dialysis
        return min(days.values(), default=None), None

    @functools.cached_property
    def _first(self) -> Point | None:
        return self._values.first(self._record, self.interruptions[1] or self.interruptions[0])

    @functools.cached_property
    def _later(self) -> list[Point]:
        failure, dialysis = self.interruptions
        points = self._values.between(self._record, self._settings.baseline_days[1], failure)
        return [p for p in points if not (dialysis and 0 <= p[0] - dialysis < ACUTE_DAYS)]

    @functools.cached_property
    def _days(self) -> dict[str, float]:
        """Of FAILURES and of last_seen. A transplant before the biopsy is what was biopsied."""
        days = {name: day for name, day in self._declared_days().items() if name != "death"}
        for name in (*FAILURES, "last_seen"):
            date = self._record.get(f"{name}_date") or self._record.get(name)
            if isinstance(date, dt.date):
                day = day_of(self._record, date)
                days |= {name: day} if day > 0 or name != "transplant" else {}
        return days

    @functools.cached_property
    def _death(self) -> float | None:
        for name in ("death_date", *DEATHS):
            if isinstance(date := self._record.get(name), dt.date):
                return day_of(self._record, date)
        return self._declared_days().get("death")

    @functools.cached_property
    def _undated(self) -> str | None:
        for name in () if self._days.keys() & {*FAILURES} else FAILURES:
            stated = self._record.get(name)
            is_dated = isinstance(self._record.get(f"{name}_date") or stated, dt.date)
            if stated is not None and not is_dated and str(stated).casefold() not in _NO:
                return (
                    f"{self._record.where}, column {self._given[name].header}: the slope needs to "
                    f"know when this was. Add its date in a column {name}_date, or its time under "
                    f'survival, or set columns.{name} = "" under [clinical] in study.toml to '
                    "disregard it."
                )
        return None

    def _declared_days(self) -> dict[str, float]:
        days = {}
        for outcome in self._declared:
            time, event = (find_column(self._given, n) for n in (outcome.time, outcome.event))
            if not (time and event and (unit := outcome.days_per_unit())):
                continue
            when, ending = self._record.get(time.name), self._record.get(event.name)
            if when is None or ending is None or not str(when).replace(".", "").isdecimal():
                continue
            is_event = str(ending).casefold() in (
                [str(outcome.level).casefold()] if outcome.level is not None else _YES
            )
            names = [variable_name(str(ending)), *[event.name] * is_event]
            if any(name in DEATHS for name in names):
                days["death"] = float(when) * unit
            elif any(map(_FAILURE.fullmatch, names)):
                days["kidney_failure"] = float(when) * unit
            elif any(map(_FAILURE.fullmatch, (event.name, *map(variable_name, event.levels)))):
                days["last_seen"] = float(when) * unit
        return days

    def _missing(self, reason: str) -> MissingError:
        return MissingError(self._record.gaps.get("labs", reason))
