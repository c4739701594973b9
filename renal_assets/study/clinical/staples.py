"""The columns whose meaning is known: their units, spellings and possible values."""

import re
import statistics
from collections.abc import Iterator

from renal_assets.study.analysis_settings import Clinical
from renal_assets.study.cells import Parsed, is_blank, parse_each
from renal_assets.study.clinical.headers import GRADES, unit_factor
from renal_assets.study.clinical.kinds import ColumnReader, Reading, plain_text

UNKNOWN_UNIT = "the file's unit"
_POSSIBLE = {
    "age": (0, 120, "years"),
    "creatinine": (0.1, 35, "mg/dL"),
    "egfr": (0, 300, "mL/min/1.73 m²"),
    "egfr_one_year": (0, 300, "mL/min/1.73 m²"),
    "egfr_slope": (-400, 400, "mL/min/1.73 m² a year"),
    "urine_protein": (0, 60, "g/day"),
    "upcr": (0, 100, "g/g"),
    "uacr": (0, 50_000, "mg/g"),
}
_UNIT_IN_DOUBT = ("urine_protein", "upcr", "uacr")
_SEXES = dict.fromkeys(("f", "female", "woman", "w", "女", "女性"), "female") | dict.fromkeys(
    ("m", "male", "man", "男", "男性"), "male"
)
_HIGHEST_GRADE = dict(zip(GRADES, (1, 1, 1, 2, 2), strict=True))


def read_staple(
    reader: ColumnReader, role: str, header: str, settings: Clinical
) -> tuple[Reading, str | None]:
    """The column, and the unit that it is now in."""
    cells = reader.sheet.columns[header]
    if role == "date" or role.endswith("_date"):
        return Reading("date", parse_each(cells, reader.date)), None
    if role in ("site", "diagnosis", "race"):
        found = reader.categories(header)
        kind = found.kind if found.kind == "binary" else "nominal"
        return Reading(kind, found.cells, found.levels), None
    if role == "sex" and any(plain_text(cell) in _SEXES for cell in cells):
        named = parse_each(cells, _sex)
        others = sorted(set(filter(None, named.values)) - {"female", "male"})
        return Reading("nominal" if others else "binary", named, ("female", "male", *others)), None
    if role in GRADES:
        return _grade(role, cells, alone=True), None
    found = reader.infer(header, role)
    has_bins = found.levels and not all(level.isdigit() for level in found.levels)
    if role not in _POSSIBLE or has_bins:
        return found, None
    return _quantity(reader, role, header, settings)


def _sex(cell: str) -> str:
    if plain_text(cell) in ("other", "x", "intersex", "non-binary", "nonbinary", "diverse"):
        return "other"
    if plain_text(cell) not in _SEXES:
        raise ValueError("Write female, male, other or NA.")
    return _SEXES[plain_text(cell)]


def is_whole_mest(cells: list[str]) -> bool:
    return any(re.search(r"M ?\d.*S ?\d", cell, re.IGNORECASE) for cell in cells)


def split_mest(cells: list[str]) -> Iterator[tuple[str, Reading]]:
    """The five grades out of cells such as `M1 E0 S1 T0 C1`."""
    for grade in GRADES:
        yield grade, _grade(grade, cells, alone=False)


def _grade(name: str, cells: list[str], alone: bool) -> Reading:
    letter, levels = name[-1].upper(), tuple(map(str, range(_HIGHEST_GRADE[name] + 1)))

    def grade(cell: str) -> str:
        text = cell.upper().removesuffix(".0")
        found = (
            re.fullmatch(rf"{letter}? ?(\d)", text)
            if alone
            else re.search(rf"{letter} ?(\d)", text)
        )
        if not found or found[1] not in levels:
            raise ValueError(f"{letter} is graded {letter}0 to {letter}{levels[-1]}. Correct it.")
        return found[1]

    def absent(cell: str) -> bool:  # grades from before 2016 have no C
        return is_blank(cell) or (letter == "C" and not alone and "C" not in cell.upper())

    kind = "binary" if len(levels) == 2 else "ordered"
    return Reading(kind, parse_each(cells, grade, absent), levels)  # type: ignore[arg-type]


def _quantity(
    reader: ColumnReader, role: str, header: str, settings: Clinical
) -> tuple[Reading, str | None]:
    found = reader.read_as(header, "continuous", ())
    parsed, factor = found.cells, unit_factor(role, header)
    low, high, unit = _POSSIBLE[role]
    if factor is None and role in _UNIT_IN_DOUBT:
        return found, UNKNOWN_UNIT
    if factor is None:
        factor = _creatinine_factor(parsed, settings) if role == "creatinine" else 1.0
    for index, value in enumerate(parsed.values):
        if value is None:
            continue
        parsed.values[index] = None
        if factor is None:
            parsed.problems[index] = (
                "The unit cannot be told. Put (mg/dL) or (µmol/L) in the header, "
                "or set creatinine_unit under [clinical] in study.toml."
            )
        elif low <= value * factor <= high:
            parsed.values[index] = value * factor
        else:
            stated = f" {unit}" if factor == 1 else " in the column's unit"
            parsed.problems[index] = (
                f"This is outside {low / factor:.4g} to {high / factor:.4g}{stated}. "
                "Correct the value, or the unit in the header."
            )
    return found, unit


def _creatinine_factor(parsed: Parsed[float], settings: Clinical) -> float | None:
    """The units are 88-fold apart, so that a column's median lies far from one of them."""
    unit = settings.creatinine_unit
    if unit is None:
        median = statistics.median([value for value in parsed.values if value is not None] or [1])
        unit = "mg/dL" if median < 10 else "umol/L" if median > 40 else None
    return None if unit is None else unit_factor("creatinine", unit)
