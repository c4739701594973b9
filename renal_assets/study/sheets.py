"""Find a table and its header in a file as people save it. What is not used is reported."""

import csv
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from renal_assets.errors import BadInputError
from renal_assets.study.conventions import Conventions
from renal_assets.study.table_files import (
    MAX_CELLS,
    MAX_ROWS,
    SPREADSHEETS,
    STATISTICS_FILES,
    UNIT_IN_BRACKETS,
    Rows,
    Source,
    readings,
)

TABLES = ("slides", "clinical", "labs", "names")
FORMULA = r"^([=@\t\r]|[+-]+[^+-])"
"""Text that a spreadsheet would run. Signs alone, such as a dipstick's, are safe."""
_TITLE_ROWS = 30
_UNSEEN = str.maketrans("\xa0", " ", "\u200b\0")
_OTHER_TABLES: tuple[str, ...] = (
    ".xls",
    ".ods",
    ".numbers",
    ".xlsm",
    ".xlsb",
    ".txt",
    ".json",
    ".parquet",
    ".rds",
)
_OTHER_TABLES += (".rdata", ".xpt", ".zsav", ".por", ".accdb", ".mdb", ".gz", ".zip")
_Numbered = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Sheet:
    """A table's cells, trimmed. `row_numbers` are those that a spreadsheet shows."""

    name: str
    columns: dict[str, list[str]]
    row_numbers: list[int]
    delimiter: str
    conventions: Conventions
    notices: list[str] = field(default_factory=list)

    def find(self, names: Iterable[str]) -> str | None:
        """The first of `names` that heads a column, whatever its case and punctuation."""
        headers = {header_key(header): header for header in self.columns}
        return next((headers[key] for key in map(header_key, names) if key in headers), None)

    def where(self, index: int, column: str) -> str:
        return f"{self.name}, row {self.row_numbers[index]}, column {column}"

    def only(self, kept: Sequence[object]) -> Self:
        """The rows of which `kept` is true."""
        columns = {k: list(itertools.compress(cells, kept)) for k, cells in self.columns.items()}
        return replace(
            self, columns=columns, row_numbers=[*itertools.compress(self.row_numbers, kept)]
        )

    def require_whole_ids(self, header: str) -> None:
        """A spreadsheet keeps 15 digits of a number, and may save as few as 6."""
        cells = self.columns[header]
        long = {cell for cell in cells if cell.isdecimal() and len(cell) > 15}
        are_cut = len(long) > 1 and not any(cell[15:].strip("0") for cell in long)
        for index, cell in enumerate(cells):
            if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d\d", cell) or (are_cut and cell in long):
                raise BadInputError(
                    f"{self.where(index, header)}: a spreadsheet has rounded this id, so that two "
                    "may have become one. Export the ids again, into a column formatted as text."
                )


def header_key(header: str) -> str:
    """The same for `Patient ID`, `patient_id` and `PatientID`."""
    return re.sub(r"[\s_.\-]", "", unicodedata.normalize("NFKC", header).casefold())


def find_sheet(folder: Path, stem: str) -> Path | None:
    """STEM.csv or STEM.xlsx in `folder`, or else a statistics program's file of that name."""
    found = [path for path in _table_files(folder) if path.name.lower().split(".")[0] == stem]
    for suffixes in (SPREADSHEETS, STATISTICS_FILES):
        own = [
            path for path in found if path.stem.lower() == stem and path.suffix.lower() in suffixes
        ]
        if len(own) > 1:
            raise BadInputError(f"There are both {own[0].name} and {own[1].name}. Keep one.")
        if own:
            return own[0]
    for path in (path for path in found if path.suffix.lower() in _OTHER_TABLES):
        raise BadInputError(f"{path.name} cannot be read. Save it as {stem}.xlsx or {stem}.csv.")
    return None


def unread_tables(folder: Path) -> list[str]:
    """A notice for each file that is named like one of the study's tables, and is not it."""
    notices = []
    for stem in TABLES:
        alike = [path for path in _table_files(folder) if path.name.lower().startswith(stem)]
        with suppress(BadInputError):  # its reader says so
            used = find_sheet(folder, stem)
            instead = (
                f"{used.name} is." if used else f"To use it, call it {stem}.csv or {stem}.xlsx."
            )
            notices += [f"{path.name} is not read. {instead}" for path in alike if path != used]
    return notices


def _table_files(folder: Path) -> list[Path]:
    suffixes = (*SPREADSHEETS, *STATISTICS_FILES, *_OTHER_TABLES)
    return sorted(p for p in folder.iterdir() if p.suffix.lower() in suffixes and p.is_file())


def read_sheet(source: Source, id_headers: Collection[str], conventions: Conventions) -> Sheet:
    """Read the table whose header row holds one of `id_headers`. Rows above it are a title."""
    keys, found, others = set(map(header_key, id_headers)), list[Sheet](), []
    try:
        for reading in readings(source, conventions.encoding):
            rows = enumerate(([_trimmed(cell) for cell in row] for row in reading.rows), start=1)
            is_filled = False
            for _, row in itertools.islice(rows, _TITLE_ROWS):
                is_filled |= any(row)
                if keys.intersection(map(header_key, row)):
                    found.append(_sheet(source.name, row, rows, reading, keys, conventions))
                    break
            else:
                others += [reading.title] * (is_filled and bool(reading.title))
            if found and reading.delimiter:
                break
    except csv.Error as error:
        raise BadInputError(f"{source.name} has a stray quotation mark ({error}).") from error
    if len(found) > 1:
        raise BadInputError(
            f"{source.name} has {len(found)} worksheets with such a table. Keep one."
        )
    if not found:
        raise BadInputError(f"{source.name} has no column headed {next(iter(id_headers))}.")
    found[0].notices.extend(
        f"{source.name}: the worksheet {title} is not used." for title in others
    )
    return found[0]


def _sheet(
    name: str,
    header: list[str],
    rows: _Numbered,
    reading: Rows,
    ids: set[str],
    conventions: Conventions,
) -> Sheet:
    body, notices = list(_body(name, header, rows, reading.delimiter)), [*reading.notices]
    width = max([len(header), *(len(row) for _, row in body)])
    titles = [" ".join(title.split()) for title in header] + [""] * (width - len(header))
    if width * len(body) > MAX_CELLS:
        raise BadInputError(f"{name} is over the limit of {MAX_CELLS:,} cells.")
    columns = [[row[at] if at < len(row) else "" for _, row in body] for at in range(width)]
    if body and (joined := _with_second_row(titles, columns, ids)):
        notices.append(f"{name}, row {body[0][0]} is read as a second row of the header.")
        titles, columns, body = joined, [cells[1:] for cells in columns], body[1:]
    keys = Counter(header_key(title) for title in titles if title)
    if twice := [title for title in titles if title and keys[header_key(title)] > 1]:
        raise BadInputError(f"{name} has two columns headed {twice[0]}. Rename one.")
    for number, (title, cells) in enumerate(zip(titles, columns, strict=True), start=1):
        if not title and any(cells):
            notices.append(f"{name}: column number {number} has no header, and is not used.")
    named = {title: cells for title, cells in zip(titles, columns, strict=True) if title}
    return Sheet(
        name, named, [number for number, _ in body], reading.delimiter, conventions, notices
    )


def _body(name: str, header: list[str], rows: _Numbered, delimiter: str) -> _Numbered:
    cells, named, lengths, split = 0, sum(map(bool, header)), set(), None
    for number, row in rows:
        cells += max(len(row), named * any(row), 1)
        if cells > MAX_CELLS:
            raise BadInputError(f"{name} is over the limit of {MAX_CELLS:,} cells.")
        if number > MAX_ROWS and any(row):
            raise BadInputError(f"{name} is over the limit of {MAX_ROWS:,} rows.")
        if not any(row) or row == header or "".join(row) == "```":  # as pasted from a chat
            continue
        lengths.add(len(row))
        if delimiter and len(row) > len(header):
            # Every row may end in a comma. If only some do, it may be that of 1,2.
            if delimiter == "," and re.search(r"(^|,)-?\d+,\d+,", ",".join(row)):
                split = split or number
            if any(row[len(header) :]):
                raise _too_many_cells(name, number, delimiter)
        if delimiter and any("\n" in c and c.count(delimiter) >= named - 1 for c in row):
            raise BadInputError(f"{name}, row {number} has a quotation mark that is not closed.")
        yield number, row
    if split and len(lengths) > 1:
        raise _too_many_cells(name, split, delimiter)


def _too_many_cells(name: str, number: int, delimiter: str) -> BadInputError:
    return BadInputError(
        f"{name}, row {number} has more cells than the header. "
        f"Put quotation marks round any value that holds {delimiter!r}."
    )


def _with_second_row(
    titles: list[str], columns: list[list[str]], ids: set[str]
) -> list[str] | None:
    """The whole titles, if the first row has no id and holds units, labels or subtitles."""
    at = next(index for index, title in enumerate(titles) if header_key(title) in ids)
    below, own_id = [cells[0] for cells in columns], columns[at][0]
    others = [
        (text, cells)
        for text, cells in zip(below, columns, strict=True)
        if cells is not columns[at]
    ]
    if (own_id and header_key(own_id) not in ids) or any(
        re.fullmatch(r"[-+\d.,/ %:]+", text) or (text and text in cells[1:])
        for text, cells in others
    ):
        return None
    if own_id not in ("", titles[at]):  # labels, of which only a unit says anything new
        below = [unit[0] if (unit := UNIT_IN_BRACKETS.search(text)) else "" for text in below]
    joined, spanning = [], ""
    for title, text in zip(titles, below, strict=True):
        spanning = title or spanning
        joined.append(title if text in ("", title) else f"{spanning} {text}".strip())
    return joined


def inert(text: str) -> str:
    """Text for a CSV cell that a spreadsheet will not run as a formula. Reading undoes it."""
    return f"'{text}" if re.match(FORMULA, text) else text


def _trimmed(cell: str) -> str:
    text = unicodedata.normalize("NFC", cell).translate(_UNSEEN).strip()
    return text[1:] if text.startswith("'") and re.match(FORMULA, text[1:]) else text
