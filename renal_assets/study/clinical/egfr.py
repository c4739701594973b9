"""A biopsy's eGFR values, from whichever of creatinine and eGFR the tables give."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

from renal_assets.statistics.kidney_function import YEAR_DAYS, Point, ckd_epi, nearest_day
from renal_assets.study.analysis_settings import Clinical
from renal_assets.study.clinical.labs import Labs
from renal_assets.study.clinical.records import Column, HeldError, MissingError, Record
from renal_assets.study.clinical.staples import SEX_CODES

_SAME_DAY_FOLD = 3
_BLACK = re.compile(r"(?<![a-z])(black|afro|african.(american|caribbean)|^african$)")
_NEGATED = re.compile(r"(?<![a-z])(non|not|no)[ _-]?(black|afr)")


class EgfrValues:
    """`given` are the tables' own columns. `labs_error` says why labs.csv cannot be read."""

    def __init__(
        self,
        given: Mapping[str, Column],
        labs: Labs | None,
        labs_error: str | None,
        settings: Clinical,
    ) -> None:
        self.given, self.settings, self.has_labs = given, settings, bool(labs or labs_error)
        self._labs, self._labs_error = labs, labs_error
        self._days: dict[int, Mapping[float, list[Record]]] = {}

    def number(self, record: Record, name: str) -> float | None:
        value = record.get(name)
        if value is not None and not isinstance(value, float):
            raise HeldError(f"{self.given[name].source}: eGFR and its slope need numbers here.")
        return value

    def from_creatinine(self, record: Record, creatinine: float | None, day: float = 0) -> float:
        if creatinine is None:
            raise MissingError("No creatinine.")
        age, sex, equation = (
            self.number(record, "age"),
            record.get("sex"),
            self.settings.egfr_equation,
        )
        if age is None or sex is None:
            raise MissingError("CKD-EPI needs the age and the sex.")
        if not {"female", "male"} <= set(self.given["sex"].levels):
            raise HeldError(f"{self.given['sex'].source}: eGFR needs male or female. {SEX_CODES}")
        race = (record.get("race") or "").casefold() if equation == 2009 else ""
        if 0 < len(race) <= 2:
            raise HeldError(
                f"{self.given['race'].source}: CKD-EPI 2009 needs words. Set codes.race under "
                "[clinical] in study.toml."
            )
        black = bool(_BLACK.search(race) and not _NEGATED.search(race))
        egfr = ckd_epi(creatinine, age + day / YEAR_DAYS, sex == "female", equation, black)
        if egfr is None or sex not in ("female", "male"):
            raise MissingError("CKD-EPI gives no eGFR for children, or for another sex.")
        return egfr

    def nearest(
        self, record: Record, target: float, window: list[int], before: float | None = None
    ) -> Point | None:
        """The lab value nearest the day `target`."""
        days = self.lab_days(record)
        day = nearest_day(days, target, (window[0], window[1]), before)
        return None if day is None else self._point(record, day, days[day])

    def between(self, record: Record, after: float, before: float | None) -> list[Point]:
        days = sorted(self.lab_days(record).items())
        own = (day for day in days if after < day[0] and (before is None or day[0] < before))
        return list(filter(None, (self._point(record, *day) for day in own)))

    def first(self, record: Record, before: float | None) -> Point | None:
        """The value at the biopsy, by the same measure as the later ones."""
        if point := self.nearest(record, 0, self.settings.baseline_days, before):
            return point
        if self._labs and self._labs.measure == "creatinine":
            return self._converted(record, 0, self.number(record, "creatinine"))
        egfr = self.number(record, "egfr") if not self._labs or "egfr" in self.given else None
        return None if egfr is None else (0, egfr)

    def lab_days(self, record: Record) -> Mapping[float, list[Record]]:
        """The patient's rows of labs.csv, by the day from this biopsy."""
        if self._labs_error:
            raise HeldError(self._labs_error)
        if id(record) not in self._days:
            days = defaultdict(list)
            for row in self._labs.rows.get(record.patient_id, []) if self._labs else []:
                if isinstance(when := row.get("date"), dt.date):
                    days[day_of(record, when)].append(row)
                elif record.is_index or not record.has_slides:
                    days[when].append(row)
            self._days[id(record)] = days
        return self._days[id(record)]

    def _point(self, record: Record, day: float, rows: list[Record]) -> Point | None:
        """Values of one day are averaged."""
        value = fmean(values := [row.get("value") for row in rows])
        if max(values) > _SAME_DAY_FOLD * min(values) and "labs" not in self.settings.confirmed:
            raise HeldError(
                f"{rows[0].where}: the values of this day differ over {_SAME_DAY_FOLD}-fold, as "
                "those "
                "of two tests or units would. Under [clinical] in study.toml, pick the rows with "
                'lab_rows, or if they are right, set confirmed = ["labs"].'
            )
        is_egfr = self._labs and self._labs.measure == "egfr"
        return (day, value) if is_egfr else self._converted(record, day, value)

    def _converted(self, record: Record, day: float, creatinine: float | None) -> Point | None:
        try:
            return day, self.from_creatinine(record, creatinine, day)
        except MissingError as error:
            if creatinine is not None:
                record.gaps["labs"] = str(error)
            return None


def day_of(record: Record, date: dt.date) -> float:
    """Days from the biopsy."""
    biopsy: dt.date | None = record.get("biopsy_date")
    if biopsy is None:
        raise HeldError(
            f"{record.where or 'slides.csv'}, column biopsy_date: this is blank, so later "
            "dates cannot be placed. Give it in clinical.csv or slides.csv."
        )
    return (date - biopsy).days
