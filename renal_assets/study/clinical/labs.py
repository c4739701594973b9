"""labs.csv: each patient's dated creatinine or eGFR."""

import datetime as dt
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from renal_assets.errors import BadInputError
from renal_assets.study.cells import is_blank
from renal_assets.study.clinical.headers import LABS, read_with_roles
from renal_assets.study.clinical.kinds import ColumnReader
from renal_assets.study.clinical.records import ClinicalData, Record
from renal_assets.study.clinical.staples import read_staple
from renal_assets.study.clinical.table import is_footer, summarized
from renal_assets.study.settings import Settings

_NO_DATE = "This is blank. Give the value its date, or delete the row."
_NO_PATIENT = "This is blank. Repeat the patient's id in each of their rows."


@dataclass
class Labs:
    """`measure` is creatinine or egfr. A row is a record of its `date` and `value`."""

    measure: str
    rows: dict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))


def read_labs(path: Path, settings: Settings, data: ClinicalData) -> Labs:
    """Of creatinine and eGFR, one serves the whole study, so that no slope mixes equations."""
    named = {str(role): header for role, header in settings.clinical.lab_columns.items()}
    sheet, roles = read_with_roles(path, LABS, named)
    measures = [role for role in ("creatinine", "egfr") if role in roles]
    if "date" not in roles or not measures:
        raise BadInputError(
            f"{sheet.name} needs a column date, and one of creatinine and egfr. Rename them, "
            "or name them in lab_columns under [clinical] in study.toml."
        )
    if "sex" not in data.columns or not {"age", "birth_date"} & data.columns.keys():
        measures = measures[-1:]
    measure = max(measures, key=lambda m: sum(not is_blank(c) for c in sheet.columns[roles[m]]))
    reader = ColumnReader(sheet, settings.date_order)
    dates = read_staple(reader, "date", roles["date"], settings.clinical)[0].cells
    reading = read_staple(reader, measure, roles[measure], settings.clinical)[0]
    if reading.kind != "continuous":
        raise BadInputError(f"{sheet.name}, column {roles[measure]}: these are not numbers.")
    values, labs, patient, nameless = reading.cells, Labs(measure), None, {}
    for index, typed in enumerate(sheet.columns[roles["patient_id"]]):
        if is_footer(typed) or (values.values[index] is None and index not in values.problems):
            dates.problems.pop(index, None)
            values.problems.pop(index, None)
            continue
        date: dt.date | None = dates.values[index]
        patient = patient if is_blank(typed) else typed
        row = Record(patient or "", values={"date": date, "value": values.values[index]})
        if is_blank(typed):  # merged cells: the value may be that of the patient above
            nameless[index] = _NO_PATIENT
            row.hold("date", f"{sheet.where(index, roles['patient_id'])}: {_NO_PATIENT}")
        if date is None:
            reason = dates.problems.setdefault(index, _NO_DATE)
            row.hold("date", f"{sheet.where(index, roles['date'])}: {reason}")
        if index in values.problems:
            row.hold("value", f"{sheet.where(index, roles[measure])}: {values.problems[index]}")
        if patient:
            labs.rows[patient].append(row)
    for role, problems in (
        ("patient_id", nameless),
        ("date", dates.problems),
        (measure, values.problems),
    ):
        data.problems += summarized(sheet, roles[role], problems)
    return labs
