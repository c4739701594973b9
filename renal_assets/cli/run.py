"""The commands that score: their progress, their summary and their exit code."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from renal_assets.cli.status import show_summary
from renal_assets.cli.terminal import plain, say
from renal_assets.defs.rounds import Progress, Tell
from renal_assets.pipeline.summary import Summary

_LINE_SECONDS = 30


def show_run(run: Callable[[Tell], Summary]) -> int:
    with showing_progress() as show:
        summary = run(show)
    say(f"{summary.runs} runs in {summary.seconds:.0f} s." if summary.runs else "Nothing to do.")
    show_summary(summary)
    if summary.report:
        say(f"Report: {summary.report.as_uri()}")
    return 1 if summary.failed else 0


@contextmanager
def showing_progress() -> Iterator[Tell]:
    """A bar on a terminal. In a log, a line for each round, and then two a minute."""
    console, label = Console(stderr=True), TextColumn("{task.description}", markup=False)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), label
    bar = Bar(*columns, console=console, transient=True, disable=not console.is_terminal)
    task, said_at = bar.add_task("", visible=False), 0.0

    def show(progress: Progress) -> None:
        nonlocal said_at
        text, begins = (
            plain(progress.detail or progress.text).plain,
            not (progress.done or progress.detail),
        )
        if not progress.total:
            say(text, "yellow", stderr=True)
        elif console.is_terminal:
            change = bar.reset if begins else bar.update
            change(
                task, completed=progress.done, total=progress.total, description=text, visible=True
            )
        elif begins or time.monotonic() > said_at + _LINE_SECONDS:
            say(
                text
                if begins
                else f"  {progress.done} of {progress.total} done. {progress.detail}",
                stderr=True,
            )
            said_at = time.monotonic()

    with bar:
        yield show
