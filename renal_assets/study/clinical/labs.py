"""labs.csv: each patient's dated creatinine or eGFR, in a column or among a long table's tests."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from renal_assets.errors import BadInputError
from renal_assets.study.analysis_settings import DAYS
from renal_assets.study.cells import Parsed, is_blank, parse_each
from renal_assets.study.clinical.answers import chosen_rows, with_answers
from renal_assets.study.clinical.headers import LABS, is_spelt, read_with_roles
from renal_assets.study.clinical.kinds import ColumnReader, plain_text
from renal_assets.study.clinical.records import ClinicalData, Record
from renal_assets.study.clinical.staples import read_staple
from renal_assets.study.clinical.table import confirmed_in, is_footer, summarized, unit_column
from renal_assets.study.clinical.units import unit_in
from renal_assets.study.settings import Settings
from renal_assets.study.sheets import Sheet
from renal_assets.study.table_files import Source

_MAX_YEARS = 80
_MEASURES = ("creatinine", "egfr")
_BLOOD = ("serum", "plasma", "blood", "ser/plas", "venous")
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
    sheet, found = read_with_roles(source, LABS, named, settings)
    roles, data.notices = found.headers, [*data.notices, *sheet.notices]
    sheet = chosen_rows(sheet, roles, settings.clinical.lab_rows)
    timing = next((r for r in (*named, "date", *DAYS) if r in {"date", *DAYS} & {*roles}), None)
    if not timing or not roles.keys() & {*_MEASURES, "result"}:
        raise BadInputError(
            f"{sheet.name} needs a column date, or days, months or years since the biopsy; and "
            "creatinine, egfr, or test and result. Rename them, or name them in lab_columns under "
            "[clinical] in study.toml."
        )
    can_convert = "sex" in data.columns and bool({"age", "birth_date"} & data.columns.keys())
    measure, header, sheet = _one_measure(_of_blood(sheet, roles, data), roles, can_convert, data)
    for role in found.doubts.keys() & {timing, measure, "test", "result", "unit", "specimen"}:
        raise BadInputError(f"{sheet.name}: {found.doubts[role]}")
    roles[measure] = header
    sheet = with_answers(sheet, roles, settings.clinical)
    reader = ColumnReader(sheet, confirmed_in(sheet, roles, settings.clinical))
    units_at = unit_column(sheet, measure, header) or roles.get("unit")
    units = sheet.columns.get(units_at or "")
    if units is None and "test" in roles:
        units = [unit_in(test, measure) or "" for test in sheet.columns[roles["test"]]]
    reading = read_staple(reader, measure, header, settings.clinical, units)[0]
    if reading.kind != "continuous":
        raise BadInputError(f"{sheet.name}, column {header}: these are not numbers.")
    used = {units_at, *(roles.get(r) for r in ("patient_id", timing, measure, "test", "specimen"))}
    if unused := [header for header in sheet.columns if header not in used]:
        data.notices.append(f"{sheet.name}: these columns are not used: {', '.join(unused)}.")
    headers = roles["patient_id"], roles[timing], header
    return Labs(
        measure, _records(sheet, headers, _times(reader, timing, headers[1]), reading.cells, data)
    )


def _of_blood(sheet: Sheet, roles: dict[str, str], data: ClinicalData) -> Sheet:
    kinds = sheet.columns.get(roles.get("specimen", ""), [])
    others = {
        kind for kind in kinds if kind and not any(word in plain_text(kind) for word in _BLOOD)
    }
    if not others or (len(set(kinds)) == 1 and "urin" not in plain_text(kinds[0])):
        return sheet
    if (
        not all("urin" in plain_text(kind) for kind in others)
        or others == set(kinds)
        or "" in kinds
    ):
        raise BadInputError(
            f"{sheet.name}, column {roles['specimen']}: which rows are of blood cannot be told. "
            "Say "
            'so under [clinical] in study.toml, as in lab_rows.specimen = "S".'
        )
    data.notices.append(
        f"{sheet.name}: {sum(k in others for k in kinds)} rows of urine are not used."
    )
    return sheet.only([kind not in others for kind in kinds])


def _one_measure(
    sheet: Sheet, roles: dict[str, str], can_convert: bool, data: ClinicalData
) -> tuple[str, str, Sheet]:
    """The fuller of the two, the header of its values, and its rows."""
    tests, found = sheet.columns.get(roles.get("test", ""), []), list[tuple[str, str, Sheet]]()
    for measure in _MEASURES:
        own = {test for test in set(tests) if is_spelt(test, measure, LABS[measure])}
        if measure in roles and len(set(tests)) < 2:
            found.append((measure, roles[measure], sheet))
        elif own and (header := roles.get(measure) or roles.get("result")):
            found.append((measure, header, sheet.only([test in own for test in tests])))
    if not found:
        raise BadInputError(
            f"{sheet.name}: which rows are of creatinine or eGFR cannot be told. Say so under "
            "[clinical] "
            'in study.toml, as in lab_rows.test = "CREA" and lab_columns.creatinine = "result".'
        )
    measure, header, kept = max(
        found if can_convert else found[-1:],
        key=lambda own: sum(not is_blank(cell) for cell in own[2].columns[own[1]]),
    )
    if others := sorted(set(tests) - set(kept.columns.get(roles.get("test", ""), ()))):
        data.notices.append(f"{sheet.name}: these tests are not used: {', '.join(others[:30])}.")
    return measure, header, kept


def _times(reader: ColumnReader, timing: str, header: str) -> Parsed[Any]:
    def days_of(cell: str) -> float:
        if abs(days := reader.number(cell) * DAYS[timing]) > _MAX_YEARS * DAYS["years"]:
            raise ValueError(
                f"This is over {_MAX_YEARS} years. Give the {timing} since the biopsy."
            )
        return days

    return (
        reader.dates(header).cells
        if timing == "date"
        else parse_each(reader.sheet.columns[header], days_of)
    )


def _records(
    sheet: Sheet,
    headers: tuple[str, str, str],
    dates: Parsed[Any],
    values: Parsed[float],
    data: ClinicalData,
) -> dict[str, list[Record]]:
    """`headers` are those of the patient, the date and the value."""
    rows, patient, nameless = defaultdict(list), None, {}
    for index, typed in enumerate(sheet.columns[headers[0]]):
        if is_footer(typed) or (values.values[index] is None and index not in values.problems):
            dates.problems.pop(index, None)
            values.problems.pop(index, None)
            continue
        patient = patient if is_blank(typed) else typed
        row = Record(
            patient or "", values={"date": dates.values[index], "value": values.values[index]}
        )
        row.where = f"{sheet.name}, row {sheet.row_numbers[index]}"
        if is_blank(typed):  # the value may be that of the patient above
            nameless[index] = _NO_PATIENT
            row.hold("date", f"{sheet.where(index, headers[0])}: {_NO_PATIENT}")
        if dates.values[index] is None:
            reason = dates.problems.setdefault(index, _NO_DATE)
            row.hold("date", f"{sheet.where(index, headers[1])}: {reason}")
        if index in values.problems:
            row.hold("value", f"{sheet.where(index, headers[2])}: {values.problems[index]}")
        if patient:
            rows[patient].append(row)
    for header, problems in zip(headers, (nameless, dates.problems, values.problems), strict=True):
        data.problems += summarized(sheet, header, problems)
    return rows
