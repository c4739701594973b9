"""The columns whose meaning is known: their units, spellings and possible values."""

import re
import statistics
from collections.abc import Iterator

from renal_assets.study.analysis_settings import Clinical
from renal_assets.study.cells import is_blank, parse_each
from renal_assets.study.clinical.headers import GRADES
from renal_assets.study.clinical.kinds import ColumnReader, Reading, plain_text
from renal_assets.study.clinical.units import UNITS, letters, unit_in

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
_USUAL_MEDIAN = {"creatinine": (0.35, 5), "egfr": (12, 150), "egfr_one_year": (12, 150)}
SEX_CODES = (
    'Under [clinical] in study.toml, set codes.sex = { 1 = "male", 2 = "female" } or the like.'
)
_UNIT_IN_DOUBT = ("urine_protein", "upcr", "uacr")
_SEXES = dict.fromkeys(("f", "female", "woman", "w", "女", "女性"), "female") | dict.fromkeys(
    ("m", "male", "man", "男", "男性"), "male"
)
_HIGHEST_GRADE = dict(zip(GRADES, (1, 1, 1, 2, 2), strict=True))


def read_staple(
    reader: ColumnReader, role: str, header: str, settings: Clinical, units: list[str] | None = None
) -> tuple[Reading, str | None]:
    """The column, and the unit that it is now in. `units` are each row's own."""
    cells = reader.sheet.columns[header]
    if role == "date" or role.endswith("_date"):
        return reader.dates(header), None
    if role in ("site", "diagnosis", "race"):
        found = reader.categories(header)
        kind = found.kind if found.kind == "binary" else "nominal"
        return Reading(kind, found.cells, found.levels), None
    if role == "sex" and any(plain_text(cell) in _SEXES for cell in cells):
        named = parse_each(cells, _sex)
        if named.problems and "female" not in named.values:  # M is mujer, if H is hombre
            named.doubt(
                [*named.filled(), *named.problems],
                f"These are no words that tell the sex. {SEX_CODES}",
            )
        others = sorted(set(filter(None, named.values)) - {"female", "male"})
        return Reading("nominal" if others else "binary", named, ("female", "male", *others)), None
    if role in GRADES:
        return _grade(role, cells, alone=True), None
    found = reader.infer(header, role)
    has_bins = found.levels and not all(level.isdigit() for level in found.levels)
    if role not in _POSSIBLE or has_bins:
        return found, None
    return _quantity(reader, role, header, settings, units)


def _sex(cell: str) -> str:
    if plain_text(cell) in ("other", "x", "intersex", "non-binary", "nonbinary", "diverse"):
        return "other"
    if plain_text(cell) not in _SEXES:
        raise ValueError(f"This is not female, male or other. {SEX_CODES}")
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
    reader: ColumnReader, role: str, header: str, settings: Clinical, units: list[str] | None
) -> tuple[Reading, str | None]:
    found, (low, high, own_unit) = reader.read_as(header, "continuous", ()), _POSSIBLE[role]
    values, known = found.cells.filled(), UNITS.get(role, {})
    stated = _stated_unit(role, header, settings)
    if (
        rows := {index: letters(units[index]) for index in values if units and units[index]}
    ) and not stated:
        stated = next(iter(rows.values())) if len(set(rows.values())) == 1 else "several"
    if role in _UNIT_IN_DOUBT and stated not in (*known, "several"):
        return found, UNKNOWN_UNIT
    stated = stated or (_creatinine_unit(list(values.values())) if role == "creatinine" else None)
    say_so = f'Set units.{role} = "{own_unit}", or the true unit, under [clinical] in study.toml.'
    for index, value in values.items():
        unit = (
            stated
            if role in settings.units and rows.get(index) not in known
            else rows.get(index, stated)
        )
        if (factor := known.get(unit) if unit and known else 1.0) is None:
            found.cells.doubt([index], f"The unit cannot be told. {say_so}")
        elif low <= value * factor <= high:
            found.cells.values[index] = value * factor
        else:
            limits = f"{low / factor:.4g} to {high / factor:.4g}"
            where = own_unit if factor == 1 else "in the column's unit"
            reason = (
                f"This is outside {limits} {where}. Correct the value or the unit, or list it "
                "under missing."
            )
            found.cells.doubt([index], reason)
    values, (least, most) = found.cells.filled(), _USUAL_MEDIAN.get(role, (low, high))
    if (
        len(values) > 2
        and header not in reader.confirmed
        and not least <= statistics.median(values.values()) <= most
    ):
        found.cells.doubt(
            values,
            f"The column's median is outside {least} to {most} {own_unit}, so its unit may be "
            "another. "
            f"Under [clinical] in study.toml, set units.{role}, or if it is right, "
            f'confirmed = ["{role}"].',
        )
    return found, own_unit


def _stated_unit(role: str, header: str, settings: Clinical) -> str | None:
    if role in settings.units:
        return letters(settings.units[role])
    fallback = settings.creatinine_unit if role == "creatinine" else None
    return unit_in(header, role) or (fallback and letters(fallback))


def _creatinine_unit(values: list[float]) -> str:
    """The usual two are 88-fold apart, so that a column's median lies far from one of them."""
    median = statistics.median(values or [1])
    return "mgdl" if median < 10 else "umoll" if median > 40 else "unknown"
