"""clinical.csv into columns, and a record for each of its rows."""

from collections import defaultdict

from renal_assets.errors import BadInputError
from renal_assets.study.analysis_settings import Clinical
from renal_assets.study.cells import is_blank
from renal_assets.study.clinical.answers import chosen_rows, header_of, with_answers
from renal_assets.study.clinical.headers import CLINICAL, read_with_roles
from renal_assets.study.clinical.kinds import ColumnReader, Reading
from renal_assets.study.clinical.records import (
    ENDPOINT,
    KFRE,
    ClinicalData,
    Column,
    Record,
    find_column,
    variable_name,
)
from renal_assets.study.clinical.staples import UNKNOWN_UNIT, is_whole_mest, read_staple, split_mest
from renal_assets.study.clinical.units import letters
from renal_assets.study.settings import Settings
from renal_assets.study.sheets import Sheet
from renal_assets.study.table_files import Source

_RESERVED = {
    "is_index",
    "has_slides",
    "egfr_decline",
    "glomerulus_source",
    *ENDPOINT,
    *KFRE,
    *CLINICAL,
}
_FOOTERS = {"total", "sum", "mean", "average", "median", "sd", "min", "max", "count"}


def read_clinical_table(source: Source, settings: Settings, data: ClinicalData) -> None:
    """Add the file's columns, rows and problems to `data`."""
    named = {str(role): header for role, header in settings.clinical.columns.items()}
    sheet, found = read_with_roles(source, CLINICAL, named, settings)
    roles, data.notices = found.headers, [*data.notices, *sheet.notices]
    sheet = _patients_rows(chosen_rows(sheet, roles, settings.clinical.rows), roles, data)
    sheet = with_answers(sheet, roles, settings.clinical)
    if "mest_c" in roles and is_whole_mest(sheet.columns[roles["mest_c"]]):
        roles["mest_c_all"] = roles.pop("mest_c")
    biopsies = sheet.columns.get(roles.get("biopsy_id", ""), [""] * len(sheet.row_numbers))
    records = [
        Record(patient, None if is_blank(biopsy) else biopsy, where=f"{sheet.name}, row {number}")
        for patient, biopsy, number in zip(
            sheet.columns[roles["patient_id"]], biopsies, sheet.row_numbers, strict=True
        )
    ]
    for column, reading in _read_columns(sheet, roles, settings, data):
        if column.name in found.doubts:
            reading.cells.doubt(range(len(records)), found.doubts[column.name])
        data.columns[column.name] = column
        for record, value in zip(records, reading.cells.values, strict=True):
            record.values[column.name] = value
        for index, reason in reading.cells.problems.items():
            records[index].hold(column.name, f"{sheet.where(index, column.header or '')}: {reason}")
        data.problems += summarized(sheet, column.header or "", reading.cells.problems)
    if "biopsy_id" in found.doubts:
        raise BadInputError(f"{sheet.name}: {found.doubts['biopsy_id']}")
    data.records += records


def is_footer(patient_id: str) -> bool:
    return patient_id.casefold().rstrip(":") in _FOOTERS


def summarized(sheet: Sheet, header: str, problems: dict[int, str]) -> list[str]:
    """A line for each kind of problem in a column, with its first rows."""
    by_reason = defaultdict(list)
    for index, reason in sorted(problems.items()):
        by_reason[reason].append(index)
    lines = []
    for reason, (first, *others) in by_reason.items():
        rows = ", ".join(str(sheet.row_numbers[index]) for index in others[:20])
        rows += f" and {len(others) - 20} more" if len(others) > 20 else ""
        lines.append(f"{sheet.where(first, header)}: {reason}" + (rows and f" Also in row {rows}."))
    return lines


def _patients_rows(sheet: Sheet, roles: dict[str, str], data: ClinicalData) -> Sheet:
    """REDCap gives each repeat of a form a row. Unless it is a biopsy's, its time is not known."""
    ids, skipped = sheet.columns[roles["patient_id"]], {}
    repeats = sheet.columns.get(sheet.find(["redcap_repeat_instance", "repeat instance"]) or "")
    of_biopsy = [
        sheet.columns[roles[role]] for role in ("biopsy_id", "biopsy_date") if role in roles
    ]
    for index, cell in enumerate(ids):
        if is_blank(cell) or is_footer(cell):
            skipped[index] = "This names no patient, so the row is left out."
        elif repeats and repeats[index] and not any(cells[index] for cells in of_biopsy):
            skipped[index] = (
                "This row of a repeating form is left out. Dated values go in labs.csv."
            )
    data.notices += summarized(sheet, roles["patient_id"], skipped)
    return sheet.only([index not in skipped for index in range(len(ids))])


def confirmed_in(sheet: Sheet, roles: dict[str, str], settings: Clinical) -> set[str | None]:
    return {header_of(typed, sheet, roles) for typed in settings.confirmed}


def unit_column(sheet: Sheet, *names: str) -> str | None:
    return sheet.find([f"{name} {word}" for name in names for word in ("unit", "units")])


def _read_columns(
    sheet: Sheet, roles: dict[str, str], settings: Settings, data: ClinicalData
) -> list[tuple[Column, Reading]]:
    reader, clinical = (
        ColumnReader(sheet, confirmed_in(sheet, roles, settings.clinical)),
        settings.clinical,
    )
    role_of = {header: role for role, header in roles.items()}
    plain: dict[str, Column] = {}
    for header in sheet.columns:
        name = role_of.get(header) or _free_name(variable_name(header), {*_RESERVED, *plain})
        if name not in ("patient_id", "biopsy_id"):
            plain[name] = Column(name, "text", f"{sheet.name}, column {header}", header)
    for typed in (*clinical.kinds, *clinical.levels):
        if find_column(plain, typed) is None:
            data.problems.append(f"study.toml: {sheet.name} has no column {typed}.")
    kinds = {find_column(plain, typed): kind for typed, kind in clinical.kinds.items()}
    orders = {find_column(plain, typed): order for typed, order in clinical.levels.items()}
    found, units = [], {c: unit_column(sheet, c.name, c.header or "") for c in plain.values()}
    for column in plain.values():
        header, unit, own_units = column.header or "", None, sheet.columns.get(units[column] or "")
        if column.name == "mest_c_all":
            readings = [(n, r) for n, r in split_mest(sheet.columns[header]) if n not in roles]
        else:
            if column.name in roles:
                reading, unit = read_staple(reader, column.name, header, clinical, own_units)
            else:
                is_unit = header in units.values()
                reading = (
                    reader.read_as(header, "text", ())
                    if is_unit
                    else reader.infer(header, column.name)
                )
            if (
                not unit
                and header not in reader.confirmed
                and len({letters(u) for u in own_units or () if u}) > 1
            ):
                fix = f'Convert it, or set confirmed = ["{column.name}"] under [clinical].'
                reading.cells.doubt(
                    reading.cells.filled(), f"Its unit differs from row to row. {fix}"
                )
            if kinds.get(column, reading.kind) != reading.kind or column in orders:
                levels = [str(level) for level in orders.get(column, ())]
                reading, unit = reader.read_as(header, kinds.get(column), levels), None
            readings = [(column.name, reading)]
        source = column.source + (f", in {unit}" if unit else "")
        known_unit = None if unit == UNKNOWN_UNIT else unit
        found += [(Column(n, r.kind, source, header, r.levels, known_unit), r) for n, r in readings]
    return found


def _free_name(name: str, taken: set[str]) -> str:
    candidates = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return next(candidate for candidate in (name, *candidates) if candidate not in taken)
