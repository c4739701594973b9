"""labs.csv: each patient's dated creatinine or eGFR."""

import datetime as dt
from collections import defaultdict
from dataclasses import dataclass, field

from renal_assets.errors import BadInputError
from renal_assets.study.analysis_settings import DAYS
from renal_assets.study.cells import is_blank, parse_each
from renal_assets.study.clinical.headers import LABS, read_with_roles
from renal_assets.study.clinical.kinds import ColumnReader
from renal_assets.study.clinical.records import ClinicalData, Record
from renal_assets.study.clinical.staples import read_staple
from renal_assets.study.clinical.table import is_footer, summarized
from renal_assets.study.settings import Settings
from renal_assets.study.sheets import Source

_MAX_YEARS = 80
_NO_DATE = "This is blank. Give the value its date, or delete the row."
_NO_PATIENT = "This is blank. Repeat the patient's id in each of their rows."


@dataclass
class Labs:
    """`measure` is creatinine or egfr. A row is a record of its `value` and its `date`,
    which is a number of days from the index biopsy if the file gives no dates."""

    measure: str
    rows: dict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))


def read_labs(source: Source, settings: Settings, data: ClinicalData) -> Labs:
    """Of creatinine and eGFR, one serves the whole study, so that no slope mixes equations."""
    named = {str(role): header for role, header in settings.clinical.lab_columns.items()}
    sheet, roles = read_with_roles(source, LABS, named)
    measures = [role for role in ("creatinine", "egfr") if role in roles]
    timing = next(
        (role for role in (*named, "date", *DAYS) if role in {"date", *DAYS} & {*roles}), None
    )
    if not timing or not measures:
        raise BadInputError(
            f"{sheet.name} needs a column date, or days, months or years since the biopsy, and one "
            "of creatinine and egfr. Rename them, or name them in lab_columns under [clinical] in "
            "study.toml."
        )
    if "sex" not in data.columns or not {"age", "birth_date"} & data.columns.keys():
        measures = measures[-1:]
    measure = max(measures, key=lambda m: sum(not is_blank(c) for c in sheet.columns[roles[m]]))
    reader = ColumnReader(sheet, settings.date_order)

    def when(cell: str) -> dt.date | float:
        if timing == "date":
            return reader.date(cell)
        if abs(days := reader.number(cell) * DAYS[timing]) > _MAX_YEARS * DAYS["years"]:
            raise ValueError(
                f"This is over {_MAX_YEARS} years. Give the {timing} since the biopsy."
            )
        return days

    dates = parse_each(sheet.columns[roles[timing]], when)
    reading = read_staple(reader, measure, roles[measure], settings.clinical)[0]
    if reading.kind != "continuous":
        raise BadInputError(f"{sheet.name}, column {roles[measure]}: these are not numbers.")
    values, labs, patient, nameless = reading.cells, Labs(measure), None, {}
    for index, typed in enumerate(sheet.columns[roles["patient_id"]]):
        if is_footer(typed) or (values.values[index] is None and index not in values.problems):
            dates.problems.pop(index, None)
            values.problems.pop(index, None)
            continue
        date = dates.values[index]
        patient = patient if is_blank(typed) else typed
        row = Record(patient or "", values={"date": date, "value": values.values[index]})
        row.where = f"{sheet.name}, row {sheet.row_numbers[index]}"
        if is_blank(typed):  # merged cells: the value may be that of the patient above
            nameless[index] = _NO_PATIENT
            row.hold("date", f"{sheet.where(index, roles['patient_id'])}: {_NO_PATIENT}")
        if date is None:
            reason = dates.problems.setdefault(index, _NO_DATE)
            row.hold("date", f"{sheet.where(index, roles[timing])}: {reason}")
        if index in values.problems:
            row.hold("value", f"{sheet.where(index, roles[measure])}: {values.problems[index]}")
        if patient:
            labs.rows[patient].append(row)
    for role, problems in (
        ("patient_id", nameless),
        (timing, dates.problems),
        (measure, values.problems),
    ):
        data.problems += summarized(sheet, roles[role], problems)
    return labs
