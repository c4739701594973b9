"""Terminal output. Users' text is never read as markup or as control codes."""

import re
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MAX_LINES, _MAX_DRAWN_ROWS = 20, 200


def plain(value: object) -> Text:
    return Text(_shown(value))


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", "" if value is None else str(value))


def say(message: object, style: str = "", stderr: bool = False) -> None:
    Console(stderr=stderr).print(plain(message), style=style or None, soft_wrap=True)


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if len(rows := list(rows)) > _MAX_DRAWN_ROWS:
        _write_plainly([columns, *rows])
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in columns:
        table.add_column(plain(column), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    console = Console()
    # Folding would break ids in a file, and squeeze a wide table to nothing on a screen.
    if not console.is_terminal or console.width < 12 * len(columns):
        console = Console(width=100_000)
    console.print(table)


def _write_plainly(rows: list[Sequence[object]]) -> None:
    """Rich takes a millisecond a row."""
    cells = [list(map(_shown, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sys.stdout.writelines(
        " " + "   ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells
    )


def say_some(lines: list[str], style: str = "", stderr: bool = False) -> None:
    for line in lines[:_MAX_LINES]:
        say(line, style, stderr)
    if len(lines) > _MAX_LINES:
        say(f"  and {len(lines) - _MAX_LINES} more", style, stderr)


def some_of(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
