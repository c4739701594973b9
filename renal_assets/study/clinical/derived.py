"""The columns that follow from the tables' own: age, eGFR, its slope, the endpoint and the KFRE."""

from collections import Counter
from collections.abc import Callable

from renal_assets.statistics.kidney_function import ADULT_AGE, YEAR_DAYS, kidney_failure_risk
from renal_assets.study.clinical.egfr import EgfrValues
from renal_assets.study.clinical.follow_up import DEATHS, FAILURES, FollowUp
from renal_assets.study.clinical.labs import Labs
from renal_assets.study.clinical.records import (
    ENDINGS,
    ENDPOINT,
    KFRE,
    ClinicalData,
    Column,
    HeldError,
    MissingError,
    Record,
    Value,
)
from renal_assets.study.settings import Settings

_EGFR_UNIT = "mL/min/1.73 m²"


class DerivedColumns:
    """Adds them to `data`. `labs_error` says why labs.csv cannot be read."""

    def __init__(
        self, data: ClinicalData, labs: Labs | None, labs_error: str | None, settings: Settings
    ) -> None:
        self._data, self._given, self._settings = data, dict(data.columns), settings.clinical
        self._egfr = EgfrValues(self._given, labs, labs_error, settings.clinical)
        self._after = {
            id(record): FollowUp(record, self._egfr, settings.statistics.survival)
            for record in data.records
        }
        rows = [
            *data.records,
            *(row for own in (labs.rows.values() if labs else ()) for row in own),
        ]
        self._reported = {labs_error, *(message for row in rows for message in row.holds.values())}
        self._counts: Counter[str] = Counter()

    def add_all(self) -> None:
        if "age" not in self._given and "birth_date" in self._given:
            self._add(
                [Column("age", "continuous", "birth_date and biopsy_date", unit="years")],
                _age_by_dates,
            )
        self._add_egfr()
        self._add_slope()
        self._add_endpoint()
        self._add_kfre()
        self._data.notices += [
            f"In {n} biops{'ies' if n > 1 else 'y'} {what}" for what, n in self._counts.items() if n
        ]

    def _add(self, columns: list[Column], compute: Callable[[Record], tuple[Value, ...]]) -> None:
        names = [column.name for column in columns]
        for record in self._data.records:
            try:
                record.values |= zip(names, compute(record), strict=True)
                record.holds = {
                    name: why for name, why in record.holds.items() if name not in names
                }
            except MissingError as error:
                record.values |= dict.fromkeys(names)
                record.gaps |= dict.fromkeys(names, str(error))
                self._counts[f"there is no {names[0]}. {error}"] += 1
            except HeldError as error:
                for name in names:
                    record.hold(name, str(error))
                if str(error) not in self._reported:
                    self._data.problems.append(str(error))
        for column in columns:
            self._data.columns.setdefault(column.name, column)

    def _add_egfr(self) -> None:
        values = self._egfr

        def from_labs(record: Record) -> tuple[float]:
            if not (point := values.nearest(record, 0, self._settings.baseline_days)):
                raise MissingError(record.gaps.get("labs", "No lab value within baseline_days."))
            return (point[1],)

        if self._settings.egfr_equation == 2009 and "race" not in self._given:
            self._data.notices.append(
                "There is no column race, so CKD-EPI 2009 takes nobody as Black."
            )
        if "egfr" in self._given:
            self._counts[
                "there is a creatinine but no eGFR; a given eGFR column is not filled in."
            ] = sum(
                r.values.get("egfr") is None and r.values.get("creatinine") is not None
                for r in self._data.records
            )
        elif "creatinine" in self._given:
            source = f"CKD-EPI {self._settings.egfr_equation} from creatinine, in {_EGFR_UNIT}"
            self._add(
                [Column("egfr", "continuous", source, unit=_EGFR_UNIT)],
                lambda record: (
                    values.from_creatinine(record, values.number(record, "creatinine")),
                ),
            )
        elif values.has_labs:
            source = f"labs.csv, the value nearest the biopsy, in {_EGFR_UNIT}"
            self._add([Column("egfr", "continuous", source, unit=_EGFR_UNIT)], from_labs)

    def _add_slope(self) -> None:
        is_given = bool({"egfr_slope", "egfr_one_year"} & self._given.keys())
        is_line = not is_given and self._settings.slope == "all values"

        def slope(record: Record) -> tuple[Value, Value]:
            after = self._after[id(record)]
            if is_line:
                record.course, record.is_cut_short = after.course()
            temporary = "a dialysis followed that later values show to be temporary."
            self._counts[temporary] += after.interruptions[1] is not None
            value, failed = after.slope()
            return value, "yes" if failed or (value or 0) < 0 else "no"

        if is_given or self._egfr.has_labs:
            how = "the change in eGFR over the year after the biopsy"
            if is_line:
                how = "the slope of the line through all eGFR values from the biopsy on"
            decline = "whether egfr_slope is under 0, or the kidneys failed within the year"
            columns = [
                Column(
                    "egfr_slope",
                    "continuous",
                    f"{how}, in {_EGFR_UNIT} a year",
                    unit=f"{_EGFR_UNIT} a year",
                ),
                Column("egfr_decline", "binary", decline, None, ("no", "yes")),
            ]
            self._add(columns, slope)

    def _add_endpoint(self) -> None:
        dated = [
            name.replace("_", " ")
            for name in FAILURES
            if any(
                getattr(self._given.get(n), "kind", "") == "date" for n in (name, f"{name}_date")
            )
        ]
        has_end = "last_seen_date" in self._given
        if not (self._egfr.has_labs or (dated and has_end)):
            if dated:
                self._data.notices.append(
                    "A time to kidney failure needs labs.csv or a last_seen_date."
                )
            return
        if dated and not has_end:
            self._data.notices.append(
                "Without a last_seen_date, kidney_event is censored at the last lab value."
            )
        events = [
            "a 40% fall in eGFR or a fall to under 15, sustained for 28 days"
        ] * self._egfr.has_labs
        years = "the years from the biopsy to kidney_event, or to the last contact"
        dies = bool({"death_date", *DEATHS} & self._given.keys())
        source = f"the first of: {'; '.join([*events, 'recorded kidney failure'])}"
        source += "; or death before those" * dies
        columns = [
            Column(ENDPOINT[0], "continuous", years),
            Column(ENDPOINT[1], "nominal", source, None, ENDINGS),
        ]
        self._add(columns, lambda record: self._after[id(record)].endpoint())

    def _add_kfre(self) -> None:
        known, names = self._data.columns, ("age", "egfr", "uacr")
        if not all(name in known and known[name].kind == "continuous" for name in names):
            return
        if "sex" not in known or "female" not in known["sex"].levels:
            return
        if known["uacr"].unit != "mg/g":
            self._data.notices.append(
                "The KFRE needs uacr's unit. Put (mg/g) or (mg/mmol) in its header."
            )
            return

        def risks(record: Record) -> tuple[float, ...]:
            (age, egfr, uacr), sex = map(record.get, names), record.get("sex")
            if egfr is None or not uacr or (age or 0) < ADULT_AGE or sex not in ("female", "male"):
                raise MissingError("It needs an adult's age, sex, eGFR and a uacr above 0.")
            region = self._settings.north_america
            return tuple(
                kidney_failure_risk(age, sex == "female", egfr, uacr, years, region)
                for years in KFRE.values()
            )

        where = "in" if self._settings.north_america else "outside"
        source = (
            f"the four-variable Kidney Failure Risk Equation, as calibrated {where} North America"
        )
        self._add([Column(name, "continuous", source) for name in KFRE], risks)


def _age_by_dates(record: Record) -> tuple[float | None]:
    born, biopsy = record.get("birth_date"), record.get("biopsy_date")
    if born and biopsy and born > biopsy:
        raise HeldError(f"{record.where}, column birth_date: this is after the biopsy. Correct it.")
    return ((biopsy - born).days / YEAR_DAYS if born and biopsy else None,)
