"""What study.toml says of a clinical table's cells, applied before they are read."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from renal_assets.errors import BadInputError
from renal_assets.study.analysis_settings import Clinical, Level
from renal_assets.study.cells import number_parser
from renal_assets.study.clinical.kinds import plain_text
from renal_assets.study.clinical.records import variable_name
from renal_assets.study.sheets import Sheet

_LIMIT = re.compile(r"([<>≤≥])=? ?([\d.,]+ ?%?)")


def header_of(typed: str, sheet: Sheet, roles: Mapping[str, str]) -> str | None:
    """By its role, its header or its variable's name."""
    named = (header for header in sheet.columns if variable_name(header) == variable_name(typed))
    return roles.get(typed) or sheet.find([typed]) or next(named, None)


def chosen_rows(
    sheet: Sheet, roles: Mapping[str, str], wanted: Mapping[str, Level | list[Level]]
) -> Sheet:
    for typed, values in wanted.items():
        if not (header := header_of(typed, sheet, roles)):
            raise BadInputError(
                f"{sheet.name} has no column {typed}, by which study.toml picks rows."
            )
        kept = _keys(values if isinstance(values, list) else [values])
        if not (
            sheet := sheet.only([_key(cell) in kept for cell in sheet.columns[header]])
        ).row_numbers:
            raise BadInputError(f"No row of {sheet.name} has the {typed} that study.toml asks for.")
    return sheet


def with_answers(sheet: Sheet, roles: Mapping[str, str], settings: Clinical) -> Sheet:
    """With missing values blank, codes spelt out, and limits as numbers. Ids stay as they are."""
    missing = settings.missing if isinstance(settings.missing, dict) else {"*": settings.missing}
    number, columns = number_parser(sheet), dict(sheet.columns)
    for header in columns.keys() - {roles.get("patient_id"), roles.get("biopsy_id")}:
        meanings: dict[str, str] = {}
        for typed, codes in settings.codes.items():
            if header_of(typed, sheet, roles) == header:
                meanings |= {_key(code): str(meaning) for code, meaning in codes.items()}
        for typed, blanks in missing.items():
            if typed == "*" or header_of(typed, sheet, roles) == header:
                meanings |= dict.fromkeys(_keys(blanks), "")
        if not (meanings or settings.limits):
            continue
        spelt = {cell: meanings.get(_key(cell), cell) for cell in set(columns[header])}
        # A column of bins, such as <30 and 30-59, has no plain number.
        if settings.limits and any(re.fullmatch(r"[\d.,]+ ?%?", cell) for cell in spelt.values()):
            for cell, found in ((c, m) for c in spelt if (m := _LIMIT.fullmatch(spelt[c]))):
                spelt[cell] = "" if settings.limits == "missing" else found[2]
                if settings.limits == "half" and found[1] in "<≤":
                    with suppress(ValueError):
                        spelt[cell] = f"{number(found[2]) / 2:e}" + "%" * cell.endswith("%")
        columns[header] = [spelt[cell] for cell in columns[header]]
    return replace(sheet, columns=columns)


def _key(cell: object) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", plain_text(str(cell)))


def _keys(cells: Iterable[object]) -> set[str]:
    return set(map(_key, cells))
