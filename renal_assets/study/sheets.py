"""Read a CSV or Excel table as people save it, into text cells."""

import csv
import datetime as dt
import io
import itertools
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from renal_assets.errors import BadInputError

MAX_BYTES = 50_000_000
MAX_ROWS, _MAX_CELLS, _MAX_UNPACKED_BYTES = 1_000_000, 20_000_000, 300_000_000
_TITLE_ROWS = 30
_UNSEEN = str.maketrans("\xa0", " ", "\u200b\0")
FORMULA = r"^([=@\t\r]|[+-]+[^+-])"
"""Text that a spreadsheet would run. Signs alone, such as a dipstick's, are safe."""


@dataclass(frozen=True)
class Sheet:
    """A table's cells, trimmed. `row_numbers` are those that a spreadsheet shows."""

    name: str
    columns: dict[str, list[str]]
    row_numbers: list[int]
    delimiter: str

    def find(self, names: Iterable[str]) -> str | None:
        """The first of `names` that heads a column, whatever its case and punctuation."""
        headers = {header_key(header): header for header in self.columns}
        return next((headers[key] for key in map(header_key, names) if key in headers), None)

    def where(self, index: int, column: str) -> str:
        return f"{self.name}, row {self.row_numbers[index]}, column {column}"


@dataclass(frozen=True)
class Text:
    """A CSV file that is in memory."""

    name: str
    text: str


Source = Path | Text


def header_key(header: str) -> str:
    """The same for `Patient ID`, `patient_id` and `PatientID`."""
    return re.sub(r"[\s_.\-]", "", unicodedata.normalize("NFKC", header).casefold())


def find_sheet(folder: Path, stem: str) -> Path | None:
    """STEM.csv or STEM.xlsx in `folder`, if there is one."""
    found = sorted(
        path for path in folder.iterdir() if path.stem.lower() == stem and path.is_file()
    )
    readable = [path for path in found if path.suffix.lower() in (".csv", ".tsv", ".xlsx")]
    if len(readable) > 1:
        raise BadInputError(f"There are both {readable[0].name} and {readable[1].name}. Keep one.")
    for path in found:
        if not readable and path.suffix.lower() in (".xls", ".ods", ".numbers", ".xlsm", ".txt"):
            raise BadInputError(
                f"{path.name} cannot be read. Save it as {stem}.xlsx or {stem}.csv."
            )
    return readable[0] if readable else None


def read_sheet(path: Source, id_headers: Collection[str]) -> Sheet:
    """Read the table whose header row holds one of `id_headers`. Rows above it are a title."""
    if (len(path.text) if isinstance(path, Text) else path.stat().st_size) > MAX_BYTES:
        raise BadInputError(f"{path.name} is over the limit of {MAX_BYTES // 10**6} MB.")
    keys = set(map(header_key, id_headers))
    is_workbook = isinstance(path, Path) and path.suffix.lower() == ".xlsx"
    readings = _worksheets(path) if isinstance(path, Path) and is_workbook else _splittings(path)
    found = []
    try:
        for delimiter, raw in readings:
            rows = enumerate(([_trimmed(cell) for cell in row] for row in raw), start=1)
            for _, row in itertools.islice(rows, _TITLE_ROWS):
                if keys.intersection(map(header_key, row)):
                    found.append(_sheet(path.name, row, rows, delimiter))
                    break
            if found and delimiter:
                break
    except csv.Error as error:
        raise BadInputError(f"{path.name} has a stray quotation mark ({error}).") from error
    if len(found) > 1:
        raise BadInputError(f"{path.name} has {len(found)} worksheets with such a table. Keep one.")
    if not found:
        raise BadInputError(f"{path.name} has no column headed {next(iter(id_headers))}.")
    return found[0]


def _sheet(
    name: str, header: list[str], rows: Iterator[tuple[int, list[str]]], delimiter: str
) -> Sheet:
    header = [" ".join(title.split()) for title in header]
    named = {title: index for index, title in enumerate(header) if title}
    keys = [header_key(title) for title in header if title]
    if len(set(keys)) < len(keys):
        twice = next(title for title in named if keys.count(header_key(title)) > 1)
        raise BadInputError(f"{name} has two columns headed {twice}. Rename one.")
    columns: dict[str, list[str]] = {title: [] for title in named}
    numbers, cells = [], 0
    for number, row in rows:
        cells += max(len(row), len(named) * any(row), 1)
        if cells > _MAX_CELLS:
            raise BadInputError(f"{name} is over the limit of {_MAX_CELLS:,} cells.")
        if number > MAX_ROWS and any(row):
            raise BadInputError(f"{name} is over the limit of {MAX_ROWS:,} rows.")
        if not any(row) or row == header:
            continue
        if delimiter and any(row[max(named.values()) + 1 :]) and len(row) > len(header):
            raise BadInputError(
                f"{name}, row {number} has more cells than the header. "
                f"Put quotation marks round any value that holds {delimiter!r}."
            )
        if delimiter and any("\n" in c and c.count(delimiter) >= len(named) - 1 for c in row):
            raise BadInputError(f"{name}, row {number} has a quotation mark that is not closed.")
        numbers.append(number)
        for title, index in named.items():
            columns[title].append(row[index] if index < len(row) else "")
    return Sheet(name, columns, numbers, delimiter)


def inert(text: str) -> str:
    """Text for a CSV cell that a spreadsheet will not run as a formula. Reading undoes it."""
    return f"'{text}" if re.match(FORMULA, text) else text


def _trimmed(cell: str) -> str:
    text = unicodedata.normalize("NFC", cell).translate(_UNSEEN).strip()
    return text[1:] if text.startswith("'") and re.match(FORMULA, text[1:]) else text


def _splittings(path: Source) -> Iterator[tuple[str, Iterable[list[str]]]]:
    """The file split by each delimiter in turn. The right one shows the id column's header."""
    from bs4.dammit import UnicodeDammit

    data = path.text.encode() if isinstance(path, Text) else path.read_bytes()
    text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup
    for delimiter in ",;\t|":
        lines = io.StringIO(text, newline="")
        yield delimiter, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _worksheets(path: Path) -> Iterator[tuple[str, Iterable[list[str]]]]:
    import openpyxl

    def rows(sheet: Any) -> Iterator[list[str]]:
        with _as_workbook(path):
            yield from ([_shown(c.value, c.number_format) for c in r] for r in sheet.iter_rows())

    with _as_workbook(path):
        data = io.BytesIO(path.read_bytes())
        if sum(part.file_size for part in zipfile.ZipFile(data).infolist()) > _MAX_UNPACKED_BYTES:
            limit = _MAX_UNPACKED_BYTES // 10**6
            raise BadInputError(f"{path.name} is over the limit of {limit} MB, unpacked.")
        book = openpyxl.load_workbook(data, read_only=True, data_only=True)
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()
            yield "", rows(sheet)


@contextmanager
def _as_workbook(path: Path) -> Iterator[None]:
    """openpyxl parses with defusedxml, which refuses entities by a ValueError."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError) as error:
        raise BadInputError(
            f"{path.name} is damaged, locked by a password or not an Excel workbook. Save it again."
        ) from error


def _shown(value: object, number_format: str | None) -> str:
    """An Excel cell as its CSV export would have it, without the rounding."""
    if isinstance(value, dt.datetime):
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if "%" in (number_format or ""):
            return f"{value * 100:.15g}%"
        digits = len(number_format) if number_format and set(number_format) == {"0"} else 0
        return f"{value:.15g}".zfill(digits)
    return "" if value is None else str(value)
