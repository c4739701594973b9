"""Launch a round of tasks, with progress."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeElapsedColumn,
)

from renal_assets.cli.terminal import plain, say
from renal_assets.defs.crew import Crew
from renal_assets.defs.launcher import Launcher
from renal_assets.errors import NotReadyError, StudyError
from renal_assets.pipeline.planner import Task
from renal_assets.steps.state import StudyState
from renal_assets.study.folder import Study


class Rounds:
    """Runs tasks in this process, but for slides on a cluster and slides that killed a process."""

    def __init__(self, study: Study) -> None:
        compute, self._launcher = study.settings.compute, Launcher(study)
        self._on_cluster = bool(compute.scheduler) and compute.slides_in_flight > 1
        self._together, self._apart = (
            Crew(study.root, compute.slides_in_flight),
            Crew(study.root, 1),
        )

    def close(self) -> None:
        for part in (self._together, self._apart, self._launcher):
            part.close()

    def launch(self, state: StudyState, tasks: list[Task]) -> NotReadyError | None:
        """Gives the last setback, after which the plan is out of date."""
        last, console = None, Console(stderr=True)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        label = TextColumn("{task.description}", markup=False)
        with ExitStack() as stack:
            hidden = not console.is_terminal
            progress = Progress(*columns, label, console=console, transient=True, disable=hidden)
            bar = stack.enter_context(progress).add_task("", total=len(tasks))
            stack.enter_context(_showing_log(progress, bar))

            def show(task: Task, done: int) -> None:
                progress.update(bar, completed=done, description=plain(task).plain)
                if hidden:
                    say(f"[{done + 1}/{len(tasks)}] {task}", stderr=True)

            risky = {
                t for t in tasks if t.slide_id and state.slides[t.slide_id].ledger.saw_a_death()
            }
            shared = [t for t in tasks if self._on_cluster and t.slide_id and t not in risky]
            shared = shared if len(shared) > 1 else []
            for done, (task, setback) in enumerate(self._together.launch(shared)):
                show(task, done)
                last = setback or last
            taken = set(shared)
            for done, task in enumerate((t for t in tasks if t not in taken), len(shared)):
                show(task, done)
                if task in risky:
                    [(_, setback)] = self._apart.launch([task])
                else:
                    setback = self._launcher.attempt(task)
                if setback and task.refit:
                    raise StudyError(str(setback))
                last = setback or last
        return last


@contextmanager
def _showing_log(progress: Progress, bar: TaskID) -> Iterator[None]:
    """Show what a long fit says of its progress."""

    class Shown(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if progress.disable or record.levelno > logging.INFO:
                say(f"  {record.getMessage()}", stderr=True)
            else:
                progress.update(bar, description=record.getMessage())

    logger, handler = logging.getLogger("renal_assets"), Shown()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
