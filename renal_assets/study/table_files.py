"""The rows of a CSV, Excel, Stata, SPSS or SAS file, as text."""

import csv
import datetime as dt
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from renal_assets.errors import BadInputError

MAX_BYTES, MAX_ROWS, MAX_CELLS = 50_000_000, 1_000_000, 20_000_000
SPREADSHEETS, STATISTICS_FILES = (".csv", ".tsv", ".xlsx"), (".dta", ".sav", ".sas7bdat")
UNIT_IN_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]\s*$")
_MAX_UNPACKED_BYTES = 300_000_000
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_UNCOMPUTED = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)


@dataclass(frozen=True)
class Text:
    """A CSV file that is in memory."""

    name: str
    text: str


Source = Path | Text


@dataclass(frozen=True)
class Rows:
    """One way to read a file. `delimiter` is "" where cells are typed. `title` is a worksheet's."""

    rows: Iterable[list[str]]
    delimiter: str = ""
    title: str = ""
    notices: list[str] = field(default_factory=list)


def readings(source: Source, encoding: str | None) -> Iterator[Rows]:
    """Each worksheet, or the text split by each delimiter in turn."""
    if (len(source.text) if isinstance(source, Text) else source.stat().st_size) > MAX_BYTES:
        raise BadInputError(f"{source.name} is over the limit of {MAX_BYTES // 10**6} MB.")
    if isinstance(source, Text):
        return _splittings(source.name, source.text.encode(), None)
    if source.suffix.lower() in STATISTICS_FILES:
        return iter([Rows(_labelled(source))])
    if source.suffix.lower() == ".xlsx":
        return _worksheets(source)
    return _splittings(source.name, source.read_bytes(), encoding)


def _splittings(name: str, data: bytes, encoding: str | None) -> Iterator[Rows]:
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", encoding or "cp1252"])
    taken, notices = decoded.original_encoding or "utf-8", []
    if not taken.startswith("utf") and taken != (encoding or "").lower():
        notices.append(
            f"{name} is not UTF-8, and was read as {taken}. If its letters look wrong, set its "
            'encoding in study.toml, such as encoding = "shift_jis" or "gbk".'
        )
    for delimiter in ",;\t|":
        lines = io.StringIO(decoded.unicode_markup, newline="")
        yield Rows(
            csv.reader(lines, delimiter=delimiter, skipinitialspace=True), delimiter, "", notices
        )


def _worksheets(path: Path) -> Iterator[Rows]:
    import openpyxl

    with _as_workbook(path):
        parts = zipfile.ZipFile(data := io.BytesIO(path.read_bytes()))
        if sum(part.file_size for part in parts.infolist()) > _MAX_UNPACKED_BYTES:
            limit = _MAX_UNPACKED_BYTES // 10**6
            raise BadInputError(f"{path.name} is over the limit of {limit} MB, unpacked.")
        book = openpyxl.load_workbook(data, read_only=True, data_only=True)
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()
            yield Rows(_worksheet(path, sheet, parts), title=sheet.title)


def _worksheet(path: Path, sheet: Any, parts: zipfile.ZipFile) -> Iterator[list[str]]:
    """A value that is merged down several rows is in each.

    openpyxl tells of merged cells and formulas only if it holds a whole workbook in memory.
    """
    from openpyxl.utils import range_boundaries

    with _as_workbook(path):
        markup = parts.read(sheet._worksheet_path)
        if found := _UNCOMPUTED.search(markup):
            raise BadInputError(
                f"{path.name}, cell {found[1].decode()}: this formula has no stored value. "
                "Open the file in Excel, and save it."
            )
        starting: dict[int, dict[int, int]] = {}
        for area in _MERGED.findall(markup):
            left, top, _, bottom = range_boundaries(area.decode())
            starting.setdefault(top, {})[left - 1] = bottom
        carried: dict[int, tuple[str, int]] = {}
        for number, cells in enumerate(sheet.iter_rows(), start=1):
            row = [_shown(cell.value, cell.number_format) for cell in cells]
            row += [""] * (max([*carried, *starting.get(number, ())], default=-1) + 1 - len(row))
            carried = {column: own for column, own in carried.items() if own[1] >= number}
            carried |= {at: (row[at], last) for at, last in starting.get(number, {}).items()}
            yield [carried[at][0] if at in carried else cell for at, cell in enumerate(row)]


@contextmanager
def _as_workbook(path: Path) -> Iterator[None]:
    """openpyxl parses with defusedxml, which refuses entities by a ValueError."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError) as error:
        raise BadInputError(
            f"{path.name} is damaged, locked by a password or not an Excel workbook. Save it again."
        ) from error


def _labelled(path: Path) -> Iterator[list[str]]:
    """Codes are given as their labels, and a unit in a variable's label joins its name."""
    import pyreadstat

    read = getattr(pyreadstat, f"read_{path.suffix.lower()[1:]}")
    try:
        width = len(read(path, metadataonly=True)[1].column_names) or 1
        columns, about = read(
            path, row_limit=min(MAX_ROWS, MAX_CELLS // width) + 1, output_format="dict"
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise BadInputError(f"{path.name} cannot be read ({error}). Save it again.") from error
    units = (UNIT_IN_BRACKETS.search(about.column_names_to_labels[n] or "") for n in columns)
    yield [
        f"{n} {unit[0]}" if unit and "/" in unit[0] else n
        for n, unit in zip(columns, units, strict=True)
    ]
    labels = [about.variable_value_labels.get(name, {}) for name in columns]
    for values in zip(*columns.values(), strict=True):
        yield [
            _shown(own.get(value, value), None) for own, value in zip(labels, values, strict=True)
        ]


def _shown(value: object, number_format: str | None) -> str:
    """A typed cell as its CSV export would have it, without the rounding."""
    if isinstance(value, dt.datetime):
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if "%" in (number_format or ""):
            return f"{value * 100:.15g}%"
        digits = len(number_format) if number_format and set(number_format) == {"0"} else 0
        text = f"{value:.15g}".zfill(digits)
        return text + "0" * bool(
            re.fullmatch(r"-?\d{1,3}\.\d{3}", text)
        )  # its point is no separator
    return "" if value is None else str(value)
