"""Numbers, dates and answers, read a column at a time so that its cells explain each other."""

import datetime as dt
import functools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from dateutil import parser as date_parser

from renal_assets.study.conventions import DateOrder
from renal_assets.study.sheets import Sheet

T = TypeVar("T")

_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "nan", "null", "<na>", ".", "?", "unknown", "missing"}
_MISSING |= {"unk", "nask", "asku", "navu", "not done", "not recorded", "not available"}
_SET_ORDER = 'Set date_order = "dmy", "mdy" or "ymd" in study.toml.'
_DASHES = {"-", "--", "\N{EN DASH}", "\N{EM DASH}"}
_ANSWERS = dict.fromkeys(("yes", "y", "true", "checked", "1", "1.0", "x"), True)
_ANSWERS |= dict.fromkeys(("no", "n", "false", "unchecked", "0", "0.0"), False)
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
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

    def doubt(self, indices: Iterable[int], reason: str) -> None:
        for index in list(indices):
            self.values[index], self.problems[index] = None, reason

    def filled(self) -> dict[int, T]:
        return {index: value for index, value in enumerate(self.values) if value is not None}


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
    stated = sheet.conventions.decimal_mark

    @functools.cache
    def number(cell: str) -> float:
        text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").rstrip("% ")
        if text.startswith(("<", ">", "≤", "≥")):
            raise ValueError(
                "This is a limit, not a value. Say how to read it under [clinical] in study.toml: "
                'limits = "limit", "half" or "missing".'
            )
        if doubtful := _MAYBE_THOUSANDS.fullmatch(text):
            if stated and stated != doubtful[1]:
                text = text.replace(doubtful[1], "")
            elif not stated and marks != {doubtful[1]}:
                raise ValueError(
                    f"The {doubtful[1]!r} may mark decimals or thousands. "
                    'Set decimal_mark = "." or "," in study.toml.'
                )
        elif grouped := _GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        text = text.replace(",", ".")
        if not _PLAIN.fullmatch(text) or not math.isfinite(float(text)):
            raise ValueError(
                "This is not a number. Correct it, or list it under missing or codes in study.toml."
            )
        return float(text)

    return number


def parse_numbers(cells: list[str], number: Callable[[str], float]) -> Parsed[float]:
    """Beside 25%, a plain 0.4 may be 40%."""
    parsed, has_percent = parse_each(cells, number), any(cell.endswith("%") for cell in cells)
    plain = {i: v for i, v in enumerate(parsed.values) if v and not cells[i].endswith("%")}
    if has_percent and max(plain.values(), default=2) <= 1:
        parsed.doubt(
            plain, "Other cells are in percent, and this may be a fraction. Format them alike."
        )
    return parsed


def parse_dates(cells: list[str], date: Callable[[str], dt.date], sheet: Sheet) -> Parsed[dt.date]:
    """Excel makes dates of the cells that fit its own order, and leaves the others as text."""
    parsed, distinct = parse_each(cells, date), set(cells)
    made = [found for cell in distinct if (found := _ISO_DATE.fullmatch(cell))]
    left = [found for cell in distinct if (found := _YEAR_LAST.match(cell))]
    if (
        not left
        or any(int(m[3]) > 12 for m in made)
        or any(max(int(m[1]), int(m[3])) <= 12 for m in left)
    ):
        return parsed
    own = {i: day for i, day in enumerate(parsed.values) if day and _ISO_DATE.fullmatch(cells[i])}
    if sheet.conventions.swapped_dates is None:
        parsed.doubt(
            [index for index, day in own.items() if day.day != day.month],
            "Excel may have swapped this day and month, as it left the column's other dates as "
            "text. "
            "Set swapped_dates = true or false in study.toml.",
        )
    for index, day in own.items() if sheet.conventions.swapped_dates else ():
        parsed.values[index] = day.replace(month=day.day, day=day.month)
    return parsed


def date_parser_for(cells: list[str], order: DateOrder | None) -> Callable[[str], dt.date]:
    """Reads dates in `order`, or in the one order that fits all of `cells`."""
    numeric = [match for cell in set(cells) if (match := _YEAR_LAST.match(cell))]
    seen = {"dmy" for match in numeric if int(match[1]) > 12}
    seen |= {"mdy" for match in numeric if int(match[3]) > 12}
    if not seen and all(match[2] == "." for match in numeric):
        seen = {"dmy"}
    known, this_year = order or (seen.pop() if len(seen) == 1 else None), dt.date.today().year
    year_may_lead = not order and all(
        len(match[1]) == len(match[4]) == 2
        and not this_year - 2000 < int(match[1]) <= 31
        and int(match[3]) <= 12
        and 1 <= int(match[4]) <= 31
        for match in numeric
    )

    @functools.cache
    def date(cell: str) -> dt.date:
        text = re.sub("[年月]", "-", unicodedata.normalize("NFKC", cell)).rstrip("日")
        if match := _YEAR_LAST.match(text):
            first, second = int(match[1]), int(match[3])
            year = int(match[4])
            if year_may_lead:
                raise ValueError(f"The year may be first or last. {_SET_ORDER}")
            if (
                known in (None, "ymd")
                and first != second
                and max(first, second) <= 12
                and (not known or year > 99)
            ):
                raise ValueError(f"Day and month cannot be told apart. {_SET_ORDER}")
            if known == "ymd" and year < 100:
                year, month, day = first, second, year
            else:
                day_first = known == "dmy" if known in ("dmy", "mdy") else first > 12
                day, month = (first, second) if day_first else (second, first)
            if year < 100:
                year += 2000 if 2000 + year <= this_year else 1900
            text = f"{year}-{month:02}-{day:02}"
        try:
            # Two defaults show whether the parser had to make up a part of the date.
            [found] = {
                date_parser.parse(text, default=default, ignoretz=True).date()
                for default in (dt.datetime(2000, 1, 1), dt.datetime(2004, 3, 3))
            }
        except (ValueError, OverflowError):
            raise ValueError("This is not a whole date. Write it as 2021-04-03.") from None
        if found.year > this_year and str(found.year) not in text:  # 14-Mar-48
            found = found.replace(year=found.year - 100)
        if not 1900 < found.year <= this_year + 1:
            raise ValueError("This date is impossible. Write it as 2021-04-03.")
        return dt.date(found.year, found.month, found.day)

    return date
