"""Age, eGFR and its slope, from what the tables give."""

import datetime as dt
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from statistics import fmean

from renal_assets.statistics.kidney_function import (
    ACUTE_DAYS,
    YEAR_DAYS,
    Point,
    ckd_epi,
    has_recovered,
    nearest_day,
    yearly_slope,
)
from renal_assets.study.analysis_settings import Clinical
from renal_assets.study.clinical.labs import Labs
from renal_assets.study.clinical.records import ClinicalData, Column, HeldError, Record, Value

_BLACK = re.compile(r"(?<!non.)(?<!not.)(?<!non)(black|african.american)", re.IGNORECASE)
_FAILURES = ("dialysis", "transplant", "kidney_failure")
_NO = ("no", "0", "none", "negative", "-")


class KidneyFunction:
    """Adds the derived columns to `data`. `labs_error` says why labs.csv cannot be read."""

    def __init__(
        self, data: ClinicalData, labs: Labs | None, labs_error: str | None, settings: Clinical
    ) -> None:
        self._data, self._labs, self._labs_error, self._settings = data, labs, labs_error, settings
        self._given = dict(data.columns)
        self._has_follow_up = bool({"egfr_slope", "egfr_one_year"} & self._given.keys())
        self._is_line = not self._has_follow_up and settings.slope == "all values"
        self._gaps: Counter[str] = Counter()
        rows = [
            *data.records,
            *(row for own in (labs.rows.values() if labs else ()) for row in own),
        ]
        self._reported = {labs_error, *(message for row in rows for message in row.holds.values())}

    def derive(self) -> None:
        has_labs, equation = self._labs or self._labs_error, self._settings.egfr_equation
        if "age" not in self._given and "birth_date" in self._given:
            self._add(Column("age", "continuous", "birth_date and biopsy_date"), self._age_by_dates)
        if "egfr" in self._given:
            if "creatinine" in self._given:
                self._gaps[
                    "have a creatinine but no eGFR; a given eGFR column is not filled in"
                ] = sum(
                    r.values.get("egfr") is None and r.values.get("creatinine") is not None
                    for r in self._data.records
                )
        elif "creatinine" in self._given:
            source = f"CKD-EPI {equation} from creatinine, in mL/min/1.73 m²"
            self._add(Column("egfr", "continuous", source), self._egfr_from_creatinine)
        elif has_labs:
            source = "labs.csv, the value nearest the biopsy, in mL/min/1.73 m²"
            self._add(Column("egfr", "continuous", source), self._egfr_from_labs)
        if has_labs or self._has_follow_up:
            source = (
                "the slope of the line through all eGFR values from the biopsy on"
                if self._is_line
                else "the change in eGFR over the year after the biopsy"
            ) + ", in mL/min/1.73 m² a year"
            self._add(Column("egfr_slope", "continuous", source), self._slope)
            source = "whether egfr_slope is under 0, or the kidneys failed within the year"
            self._add(Column("egfr_decline", "binary", source, None, ("no", "yes")), self._declined)
        self._data.notices += [f"{n} biopsies {gap}." for gap, n in self._gaps.items() if n]

    def _add(self, column: Column, compute: Callable[[Record], Value]) -> None:
        for record in self._data.records:
            try:
                record.values[column.name] = compute(record)
                record.holds.pop(column.name, None)
            except HeldError as error:
                record.hold(column.name, str(error))
                if str(error) not in self._reported:
                    self._data.problems.append(str(error))
        self._data.columns.setdefault(column.name, column)

    def _age_by_dates(self, record: Record) -> float | None:
        born, biopsy = record.get("birth_date"), record.get("biopsy_date")
        if born and biopsy and born > biopsy:
            raise HeldError(
                f"{record.where}, column birth_date: this is after the biopsy. Correct it."
            )
        return (biopsy - born).days / YEAR_DAYS if born and biopsy else None

    def _number(self, record: Record, name: str) -> float | None:
        value = record.get(name)
        if value is not None and not isinstance(value, float):
            raise HeldError(f"{self._given[name].source}: eGFR and its slope need numbers here.")
        return value

    def _egfr(self, record: Record, creatinine: float, day: float) -> float | None:
        age, sex, equation = (
            self._number(record, "age"),
            record.get("sex"),
            self._settings.egfr_equation,
        )
        if age is None or sex is None:
            self._gaps["lack the age or sex that CKD-EPI needs"] += day == 0
            return None
        if not {"female", "male"} <= set(self._given["sex"].levels):
            raise HeldError(f"{self._given['sex'].source}: eGFR needs male or female, not codes.")
        race = (record.get("race") or "") if equation == 2009 else ""
        if 0 < len(race) <= 2:
            raise HeldError(f"{self._given['race'].source}: CKD-EPI 2009 needs words, not codes.")
        egfr = None
        if sex in ("female", "male"):
            black = bool(_BLACK.search(race))
            egfr = ckd_epi(creatinine, age + day / YEAR_DAYS, sex == "female", equation, black)
        self._gaps["are of children, or of another sex, for whom CKD-EPI gives no eGFR"] += (
            egfr is None and day == 0
        )
        return egfr

    def _egfr_from_creatinine(self, record: Record) -> float | None:
        creatinine = self._number(record, "creatinine")
        return None if creatinine is None else self._egfr(record, creatinine, 0)

    def _egfr_from_labs(self, record: Record) -> float | None:
        point = self._lab_point(record, 0, self._settings.baseline_days)
        return point and point[1]

    def _lab_days(self, record: Record) -> Mapping[int, list[Record]]:
        if self._labs_error:
            raise HeldError(self._labs_error)
        rows = self._labs.rows.get(record.patient_id, []) if self._labs else []
        days = defaultdict(list)
        if rows:
            biopsy = self._biopsy_date(record)
            for row in rows:
                days[(row.get("date") - biopsy).days].append(row)
        return days

    def _biopsy_date(self, record: Record) -> dt.date:
        date: dt.date | None = record.get("biopsy_date")
        if date is None:
            raise HeldError(
                f"{record.where or 'slides.csv'}, column biopsy_date: this is blank, so later "
                "dates cannot be placed. Give it in clinical.csv or slides.csv."
            )
        return date

    def _lab_point(
        self, record: Record, target: float, window: list[int], before: int | None = None
    ) -> Point | None:
        """The day and eGFR nearest `target`."""
        days = self._lab_days(record)
        day = nearest_day(days, target, (window[0], window[1]), before)
        return None if day is None else self._point(record, day, days[day])

    def _point(self, record: Record, day: int, rows: list[Record]) -> Point | None:
        """Values of one day are averaged."""
        value = fmean(row.get("value") for row in rows)
        is_egfr = self._labs and self._labs.measure == "egfr"
        egfr = value if is_egfr else self._egfr(record, value, day)
        return None if egfr is None else (day, egfr)

    def _points(self, record: Record, after: float, before: int | None) -> list[Point]:
        days = sorted(self._lab_days(record).items())
        found = (self._point(record, *day) for day in days if after < day[0] < (before or math.inf))
        return [point for point in found if point]

    def _failure_days(self, record: Record) -> dict[str, int]:
        """Of dialysis and so on. A transplant before the biopsy is what was biopsied."""
        days, undated = dict[str, int](), []
        for name in _FAILURES:
            stated = record.get(name)
            date = record.get(f"{name}_date") or stated
            if isinstance(date, dt.date):
                day = (date - self._biopsy_date(record)).days
                days |= {name: day} if day > 0 or name != "transplant" else {}
            elif stated is not None and str(stated).casefold() not in _NO:
                undated.append(name)
        if undated and not days and record.values.get("egfr_slope") is None:
            raise HeldError(
                f"{record.where}, column {self._given[undated[0]].header}: the slope needs to know "
                f"whether this was within the year. Add its date in a column {undated[0]}_date, "
                f'or set columns.{undated[0]} = "" under [clinical] in study.toml to disregard it.'
            )
        return days

    def _interruptions(self, record: Record) -> tuple[int | None, int | None]:
        """The day on which the kidneys failed, and that of a dialysis that they recovered from."""
        days = self._failure_days(record)
        dialysis = days.get("dialysis", 0)
        lasting = min((day for name, day in days.items() if name != "dialysis"), default=None)
        if (
            self._is_line
            and 0 < dialysis < (math.inf if lasting is None else lasting)
            and has_recovered(self._points(record, dialysis, lasting), dialysis)
        ):
            self._gaps["were followed by a dialysis that later values show to be temporary"] += 1
            return lasting, dialysis
        return min(days.values(), default=None), None

    def _start(self, record: Record, before: int | None) -> Point | None:
        """The slope's first point, by the same measure as its second."""
        if point := self._lab_point(record, 0, self._settings.baseline_days, before):
            return point
        if self._labs and self._labs.measure == "creatinine":
            creatinine = self._number(record, "creatinine")
            egfr = None if creatinine is None else self._egfr(record, creatinine, 1e-9)
        else:
            egfr = self._number(record, "egfr") if not self._labs or "egfr" in self._given else None
        return None if egfr is None else (0, egfr)

    def _course(self, record: Record) -> tuple[float | None, bool]:
        """The slope, and whether the kidneys failed."""
        (failure, dialysis), window = self._interruptions(record), self._settings.follow_up_days
        year, course = (window[0] + window[1]) / 2, list[Point]()
        if failure is not None and failure <= 0:
            return None, False
        if failure is None or failure > year:
            if "egfr_slope" in self._given:
                if (given := self._number(record, "egfr_slope")) is not None:
                    return given, False
            elif "egfr_one_year" in self._given:
                first, later = self._number(record, "egfr"), self._number(record, "egfr_one_year")
                if first is not None and later is not None:
                    return later - first, False
            elif self._is_line:
                later_values = self._points(record, self._settings.baseline_days[1], failure)
                course = [
                    p for p in later_values if not (dialysis and 0 <= p[0] - dialysis < ACUTE_DAYS)
                ]
            elif end := self._lab_point(record, year, window, failure):
                course = [end]
        is_long = bool(course) and course[-1][0] >= window[0]
        if not is_long and failure is not None and failure <= window[1]:
            start = self._start(record, dialysis or failure)
            egfr = start[1] if start else self._number(record, "egfr")
            return (None if egfr is None else -egfr * YEAR_DAYS / max(year, failure)), True
        start = self._start(record, dialysis or failure) if is_long else None
        return (yearly_slope([start, *course]) if start else None), False

    def _slope(self, record: Record) -> float | None:
        slope, failed = self._course(record)
        record.values["egfr_decline"] = (
            "yes" if failed else None if slope is None else "yes" if slope < 0 else "no"
        )
        gap = "have no slope: a value is missing from a window, or dialysis began before the biopsy"
        self._gaps[gap] += slope is None
        return slope

    def _declined(self, record: Record) -> Value:
        record.get("egfr_slope")
        return record.values["egfr_decline"]
