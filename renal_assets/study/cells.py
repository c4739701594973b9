"""Numbers, dates and answers, read a column at a time so that its cells explain each other."""

import datetime as dt
import functools
import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from dateutil import parser as date_parser

from renal_assets.study.settings import DateOrder
from renal_assets.study.sheets import Sheet

T = TypeVar("T")

_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "<na>", ".", "?", "unknown", "missing"}
_DASHES = {"-", "--", "\N{EN DASH}", "\N{EM DASH}"}
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "1.0", "x"), True) | dict.fromkeys(
    ("no", "n", "false", "0", "0.0"), False
)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL = re.compile(r"[+-]?\d*([.,])\d+")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., '\u2019])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_YEAR_LAST = re.compile(r"(\d{1,2})([/.\- ]) ?(\d{1,2})\2 ?(\d{4}|\d{2})\b")
_OTHER_DATE = re.compile(
    r"\d{4}[-/.年]\d{1,2}[-/.月]\d|(\d{1,2}[-. ]*)?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., ]*\d{2}",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Parsed(Generic[T]):
    """A column's values, None where missing or unreadable, and why each unreadable one is.

    The reasons never quote the cell, so they are safe to log.
    """

    values: list[T | None]
    problems: dict[int, str]


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def is_blank(cell: str) -> bool:
    """Missing, or a dash where a dash cannot mean negative."""
    return is_missing(cell) or cell in _DASHES


def parse_each(
    cells: list[str], parse: Callable[[str], T], absent: Callable[[str], bool] = is_blank
) -> Parsed[T]:
    """Apply `parse`, whose ValueError says what is wrong with a cell."""
    parsed: Parsed[T] = Parsed([None] * len(cells), {})
    for index, cell in enumerate(cells):
        try:
            parsed.values[index] = None if absent(cell) else parse(cell)
        except ValueError as error:
            parsed.problems[index] = str(error)
    return parsed


def answer(cell: str) -> bool:
    if cell.casefold() not in _ANSWERS:
        raise ValueError("This is neither yes nor no. Write yes or no.")
    return _ANSWERS[cell.casefold()]


def looks_like_date(cell: str) -> bool:
    return bool(_YEAR_LAST.match(cell) or _OTHER_DATE.match(cell))


def number_parser(sheet: Sheet) -> Callable[[str], float]:
    """Reads numbers with the decimal mark that the sheet is seen to use."""
    marks = {
        match[1]
        for cells in sheet.columns.values()
        for cell in set(cells)
        if (match := _DECIMAL.fullmatch(cell)) and not _MAYBE_THOUSANDS.fullmatch(cell)
    } or {"," if sheet.delimiter == ";" else "."}
    if sheet.delimiter == ";" and not any(
        _DECIMAL.fullmatch(cell) and "," in cell
        for cells in sheet.columns.values()
        for cell in cells
    ):
        marks = {"."}
    if not sheet.delimiter and "," in marks:
        marks = {"."}  # in a workbook, true numbers arrive with a point

    @functools.cache
    def number(cell: str) -> float:
        text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").rstrip("% ")
        if text.startswith(("<", ">", "≤", "≥")):
            raise ValueError("This is a limit, not a value. Write the number to use, or NA.")
        if doubtful := _MAYBE_THOUSANDS.fullmatch(text):
            if marks != {doubtful[1]}:
                raise ValueError(
                    f"The {doubtful[1]!r} may mark decimals or thousands. "
                    "Use one decimal mark throughout, and no thousands separator."
                )
        elif grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        text = text.replace(",", ".")
        if not _PLAIN.fullmatch(text) or not math.isfinite(float(text)):
            raise ValueError("This is not a number. Write a number with no unit or note, or NA.")
        return float(text)

    return number


def date_parser_for(cells: list[str], order: DateOrder | None) -> Callable[[str], dt.date]:
    """Reads dates in `order`, or in the one order of day and month that fits all of `cells`."""
    numeric = [match for cell in set(cells) if (match := _YEAR_LAST.match(cell))]
    seen = {"dmy" for match in numeric if int(match[1]) > 12}
    seen |= {"mdy" for match in numeric if int(match[3]) > 12}
    if not seen and all(match[2] == "." for match in numeric):
        seen = {"dmy"}
    known = order or (seen.pop() if len(seen) == 1 else None)

    @functools.cache
    def date(cell: str) -> dt.date:
        text = re.sub("[年月]", "-", unicodedata.normalize("NFKC", cell)).rstrip("日")
        if match := _YEAR_LAST.match(text):
            first, second = int(match[1]), int(match[3])
            if known is None and first != second and max(first, second) <= 12:
                raise ValueError(
                    "Day and month cannot be told apart. Write dates as 2021-04-03, "
                    'or set date_order = "dmy" or "mdy" in study.toml.'
                )
            day_first = known == "dmy" if known else first > 12
            day, month = (first, second) if day_first else (second, first)
            year = int(match[4])
            if year < 100:
                year += 2000 if 2000 + year <= dt.date.today().year else 1900
            text = f"{year}-{month:02}-{day:02}"
        try:
            # Two defaults show whether the parser had to make up a part of the date.
            [found] = {
                date_parser.parse(text, default=default, ignoretz=True).date()
                for default in (dt.datetime(2000, 1, 1), dt.datetime(2004, 3, 3))
            }
        except (ValueError, OverflowError):
            raise ValueError("This is not a whole date. Write it as 2021-04-03.") from None
        if not 1900 < found.year <= dt.date.today().year + 1:
            raise ValueError("This date is impossible. Write it as 2021-04-03.")
        return dt.date(found.year, found.month, found.day)

    return date
