"""Tell a column's kind from its cells, and read it as that kind."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from renal_assets.study.cells import (
    Parsed,
    answer,
    date_parser_for,
    is_blank,
    is_missing,
    looks_like_date,
    number_parser,
    parse_dates,
    parse_each,
    parse_numbers,
)
from renal_assets.study.clinical.records import ColumnKind
from renal_assets.study.sheets import Sheet

_MAX_LEVELS = 12
_NUMBER = re.compile(r"[+\-\N{MINUS SIGN}]?[.,]?\d[\d.,' \u2019]*(e[+-]?\d+)? ?%?", re.IGNORECASE)
_LIMIT = re.compile(r"[<>≤≥]=? ?[\d.,]+ ?%?")
_BIN = re.compile(r"(?:(?:ckd|stage|grade|class|g|a) ?)*([<≤]?)[>≥=]* ?(\d+(?:\.\d+)?)")
_IDENTIFIER = re.compile(
    r"(.*_)?(id|mrn|name|notes?|comments?|accession|ssn|initials|address|e_?mail|(tele)?phone|dob)"
    r"|(sur|fore|first|last|full|given|family|patient)name|redcap_.*|(zip|post|postal)(_?code)?"
    r"|.*(record|hospital|chart|nhs|chi|insurance|security|case|patient|study|unit|phone|mrn|accession"
    r"|pathology|subject|biopsy)_?(no|nr|num|number)|(date_of_)?birth_?(date|day)?|氏名|姓名"
)
_MISSING_CODES = {
    77,
    88,
    97,
    98,
    99,
    888,
    998,
    999,
    8888,
    9999,
    99999,
    -8,
    -9,
    -88,
    -99,
    -999,
    -9999,
}
_CODES_AMONG_GRADES = {-1, 7, 8, 9}
_REDCAP_CODES = {"NI", "INV", "NAV"}
_MAY_BE_MISSING = (
    "This looks like a code for a missing value. Under [clinical] in study.toml, set "
    'missing."{0}" = [CODE], or if it is a true value, confirmed = ["{0}"].'
)
_SCALES = (
    ("none", "absent", "normal", "minimal", "mild", "moderate", "marked", "severe"),
    ("low", "medium", "intermediate", "high"),
    ("never", "former", "current"),
    ("i", "ii", "iii", "iv", "v", "vi"),
)
_DIPSTICK = {
    "-": ("-", "neg", "negative", "nil", "0"),
    "±": ("±", "+/-", "+-", "-/+", "trace", "tr"),
    **{f"{n}+": (f"{n}+", f"+{n}", "+" * n, str(n)) for n in range(1, 5)},
}
_GRADES = {spelling: grade for grade, spellings in _DIPSTICK.items() for spelling in spellings}
_POSITIVE = {"+", "pos", "positive"}


@dataclass(frozen=True)
class Reading:
    kind: ColumnKind
    cells: Parsed[Any]
    levels: tuple[str, ...] = ()


class ColumnReader:
    """Reads the columns of one sheet, whose decimal mark and order of dates they share."""

    def __init__(self, sheet: Sheet, confirmed: Collection[str | None]) -> None:
        """`confirmed` are the headers whose unlikely values are true."""
        self.sheet, self.confirmed, self.number = sheet, confirmed, number_parser(sheet)
        dates = {c for cells in sheet.columns.values() for c in set(cells) if looks_like_date(c)}
        self._date = date_parser_for(list(dates), sheet.conventions.date_order)

    def dates(self, header: str) -> Reading:
        return Reading("date", parse_dates(self.sheet.columns[header], self._date, self.sheet))

    def infer(self, header: str, name: str) -> Reading:
        cells = self.sheet.columns[header]
        filled = Counter(cell for cell in cells if not is_blank(cell))

        def mostly(test: Callable[[str], object]) -> bool:
            return 2 * sum(n for cell, n in filled.items() if test(cell)) > filled.total()

        if not filled or _IDENTIFIER.fullmatch(name) or (name and _are_serial_numbers(filled)):
            return Reading("text", parse_each(cells, str))
        if mostly(looks_like_date):
            return self.dates(header)
        spelt = [plain_text(cell) for cell in filled]
        graded = (_GRADES.keys() | _POSITIVE).intersection(spelt)
        if mostly(lambda c: plain_text(c) in graded) and not all(map(_NUMBER.fullmatch, graded)):
            return _dipstick(cells, set(spelt))
        if any(
            plain_text(c) in ("yes", "no", "y", "n", "true", "false", "checked", "unchecked")
            for c in filled
        ) and mostly(lambda cell: not parse_each([cell], _yes_or_no).problems):
            return Reading("binary", parse_each(cells, _yes_or_no), ("no", "yes"))
        if any(map(_NUMBER.fullmatch, spelt)) and mostly(_is_numeric):
            return self._numbers(header)
        found = self.categories(header)
        if len(found.levels) > _MAX_LEVELS or len(found.levels) > max(4, filled.total() / 2):
            return Reading("text", parse_each(cells, str))
        return found

    def read_as(self, header: str, kind: ColumnKind | None, levels: Sequence[str]) -> Reading:
        """As the settings say: `kind`, `levels` or both."""
        cells = self.sheet.columns[header]
        if kind == "text":
            return Reading(kind, parse_each(cells, str))
        if kind == "continuous":
            return Reading(kind, self._without_codes(header))
        found = self.infer(header, "")
        if not found.levels or (levels and found.cells.problems):
            found = self.categories(header)
        if levels:
            known = {plain_text(level): level for level in levels}
            for index, value in enumerate(found.cells.values):
                typed = known.get(plain_text(cells[index])) or known.get(plain_text(value or ""))
                found.cells.values[index] = typed
                if value is not None and typed is None:
                    found.cells.problems[index] = "This is not among its levels in study.toml."
        levels = tuple(levels) or found.levels
        return Reading(kind or ("binary" if len(levels) == 2 else "ordered"), found.cells, levels)

    def categories(self, header: str) -> Reading:
        """Levels that differ only in case are one. Without an order, the commonest comes first."""
        cells = self.sheet.columns[header]
        spellings: dict[str, str] = {}
        for cell, _ in Counter(sorted(cells)).most_common():
            spellings.setdefault(plain_text(cell), cell)
        parsed = parse_each(cells, lambda cell: spellings[plain_text(cell)])
        if header not in self.confirmed:
            codes = (index for index, cell in enumerate(cells) if cell in _REDCAP_CODES)
            parsed.doubt(codes, _MAY_BE_MISSING.format(header))
        counts = Counter(value for value in parsed.values if value is not None)
        ordered = _in_order(list(counts))
        levels = ordered or sorted(counts, key=lambda level: (-counts[level], level.casefold()))
        kind: ColumnKind = "binary" if len(levels) == 2 else "ordered" if ordered else "nominal"
        return Reading(kind, parsed, tuple(levels))

    def _without_codes(self, header: str) -> Parsed[float]:
        """999 or -99, far from the other values, may stand for a blank. So may 9 among 0 and 1."""
        parsed = parse_numbers(self.sheet.columns[header], self.number)
        values = parsed.filled()
        others = set(values.values()) - _MISSING_CODES
        are_grades = (grades := others - _CODES_AMONG_GRADES) and grades <= {0, 1, 2, 3}
        if others and header not in self.confirmed:
            low, high = (0, 3) if are_grades else (min(0, 3 * min(others)), 3 * max(others))
            odd = _MISSING_CODES | _CODES_AMONG_GRADES if are_grades else _MISSING_CODES
            codes = (i for i, value in values.items() if value in odd and not low <= value <= high)
            parsed.doubt(codes, _MAY_BE_MISSING.format(header))
        return parsed

    def _numbers(self, header: str) -> Reading:
        parsed = self._without_codes(header)
        seen = sorted({value for value in parsed.values if value is not None})
        if not seen or not set(seen) <= set(range(6)):
            return Reading("continuous", parsed)
        codes = [None if value is None else f"{value:g}" for value in parsed.values]
        levels = ("0", "1") if set(seen) <= {0, 1} else tuple(f"{value:g}" for value in seen)
        kind: ColumnKind = "binary" if len(levels) == 2 else "ordered"
        return Reading(kind, Parsed(codes, parsed.problems), levels)


def plain_text(cell: str) -> str:
    """Without what typing adds: case, spacing, wide letters, brackets and a last full stop."""
    text = " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".")
    return re.sub(r"^\((.+)\)$", r"\1", re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", text))


def _is_numeric(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(plain_text(cell)) or _LIMIT.fullmatch(plain_text(cell)))


def _yes_or_no(cell: str) -> str:
    if plain_text(cell) == "x":
        raise ValueError(
            "An x may be a tick or a blank. List it under codes or missing in study.toml."
        )
    return "yes" if answer(plain_text(cell)) else "no"


def _dipstick(cells: list[str], spelt: set[str]) -> Reading:
    """Here a dash is a negative result, not a blank."""
    ungraded = spelt & _POSITIVE and not any(_GRADES.get(s, "-") != "-" for s in spelt - _POSITIVE)
    grades = _GRADES
    if ungraded:
        grades = dict.fromkeys(_DIPSTICK["-"], "negative") | dict.fromkeys(_POSITIVE, "positive")

    def grade(cell: str) -> str:
        if plain_text(cell) not in grades:
            raise ValueError("This is no dipstick grade. Write -, ±, 1+, 2+, 3+, 4+ or NA.")
        return grades[plain_text(cell)]

    parsed = parse_each(cells, grade, absent=is_missing)
    levels = tuple(level for level in dict.fromkeys(grades.values()) if level in parsed.values)
    return Reading("binary" if len(levels) == 2 else "ordered", parsed, levels)


def _in_order(levels: list[str]) -> list[str] | None:
    """Bins such as `<30`, `30-59`; stages such as `G3a`; and scales such as mild to severe."""
    for scale in _SCALES:
        if all(plain_text(level) in scale for level in levels):
            return sorted(levels, key=lambda level: scale.index(plain_text(level)))
    bins = {level: match for level in levels if (match := _BIN.match(plain_text(level)))}
    if len(bins) < len(levels):
        return None
    return sorted(levels, key=lambda level: (float(bins[level][2]), not bins[level][1], level))


def _are_serial_numbers(cells: Counter[str]) -> bool:
    """Record numbers under any header: long, alike in length, and hardly ever round."""
    if len(cells) < 5 or len(set(map(len, cells))) > 2:
        return False
    rounded = sum(cell.endswith("00") for cell in cells)
    return all(cell.isdecimal() and len(cell) > 5 for cell in cells) and rounded < len(cells) / 2
