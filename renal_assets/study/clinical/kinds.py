"""Tell a column's kind from its cells, and read it as that kind."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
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
    parse_each,
)
from renal_assets.study.clinical.records import ColumnKind
from renal_assets.study.settings import DateOrder
from renal_assets.study.sheets import Sheet

_MAX_LEVELS = 12
_NUMBER = re.compile(r"[+\-\N{MINUS SIGN}]?[.,]?\d[\d.,' \u2019]*(e[+-]?\d+)? ?%?", re.IGNORECASE)
_LIMIT = re.compile(r"[<>≤≥]=? ?[\d.,]+ ?%?")
_BIN = re.compile(r"(?:(?:ckd|stage|grade|class|g|a) ?)*([<≤]?)[>≥=]* ?(\d+(?:\.\d+)?)")
_IDENTIFIER = re.compile(r"(^|_)(id|mrn|name|notes?|comments?|accession)$")
_MISSING_CODES = {999, 9999, 99999, -9, -99, -999, -9999}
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

    def __init__(self, sheet: Sheet, date_order: DateOrder | None) -> None:
        self.sheet = sheet
        self.number = number_parser(sheet)
        dates = {c for cells in sheet.columns.values() for c in set(cells) if looks_like_date(c)}
        self.date = date_parser_for(list(dates), date_order)

    def infer(self, header: str, name: str) -> Reading:
        cells = self.sheet.columns[header]
        filled = Counter(cell for cell in cells if not is_blank(cell))

        def mostly(test: Callable[[str], object]) -> bool:
            return 2 * sum(n for cell, n in filled.items() if test(cell)) > filled.total()

        if not filled or _IDENTIFIER.search(name):
            return Reading("text", parse_each(cells, str))
        if mostly(looks_like_date):
            return Reading("date", parse_each(cells, self.date))
        spelt = [plain_text(cell) for cell in filled]
        graded = (_GRADES.keys() | _POSITIVE).intersection(spelt)
        if mostly(lambda c: plain_text(c) in graded) and not all(map(_NUMBER.fullmatch, graded)):
            return _dipstick(cells, set(spelt))
        if any(
            plain_text(c) in ("yes", "no", "y", "n", "true", "false") for c in filled
        ) and mostly(lambda cell: not parse_each([cell], _yes_or_no).problems):
            return Reading("binary", parse_each(cells, _yes_or_no), ("no", "yes"))
        if any(map(_NUMBER.fullmatch, spelt)) and mostly(_is_numeric):
            return self._numbers(cells)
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
            return Reading(kind, _without_codes(parse_each(cells, self.number)))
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
        counts = Counter(value for value in parsed.values if value is not None)
        ordered = _in_order(list(counts))
        levels = ordered or sorted(counts, key=lambda level: (-counts[level], level.casefold()))
        kind: ColumnKind = "binary" if len(levels) == 2 else "ordered" if ordered else "nominal"
        return Reading(kind, parsed, tuple(levels))

    def _numbers(self, cells: list[str]) -> Reading:
        parsed = _without_codes(parse_each(cells, self.number))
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


def _without_codes(parsed: Parsed[float]) -> Parsed[float]:
    """999 or -99, far from the other values, may stand for a blank."""
    others = [v for v in parsed.values if v is not None and v not in _MISSING_CODES]
    low, high = min(others, default=0), max(others, default=0)
    for index, value in enumerate(parsed.values):
        if others and value in _MISSING_CODES and not min(0, 3 * low) <= value <= 3 * high:
            parsed.values[index] = None
            parsed.problems[index] = "This looks like a code for a missing value. Write NA."
    return parsed
