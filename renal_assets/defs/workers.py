"""One pool of warm worker processes, in which every run is launched.

A slide that kills its process then fails alone. The workers are not those of `multiprocessing`,
which would run a user's script again in each.
"""

import atexit
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

from renal_assets.defs.watchdog import Watchdog
from renal_assets.errors import NotReadyError, StudyError
from renal_assets.pipeline.planner import Task
from renal_assets.results.ledger import read_ledger
from renal_assets.results.store import Store
from renal_assets.steps.inventory import published_inventory
from renal_assets.study.discovery import parts_of
from renal_assets.study.folder import Study

SLIDE_IMPORTS = (
    "renal_assets.methods.structures.segmenter",
    "renal_assets.methods.words.embedding",
)
SLOW_IMPORTS = (
    *SLIDE_IMPORTS,
    *("renal_assets.methods.clinical.predictions", "renal_assets.methods.clinical.associations"),
    *("renal_assets.methods.report.pages", "matplotlib.figure"),
)
_SMALL_BYTES, _MANY_SLIDES = 8_000_000, 16
_IDLE_SECONDS, _EXTRA_SECONDS, _WATCH_SECONDS = 300, 3, 2
_idle: list["_Worker"] = []


class _Worker:
    def __init__(self, *imports: str, is_extra: bool = False) -> None:
        self._is_extra = is_extra
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "renal_assets.defs.launcher", *imports],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "RENAL_CATALOG": ""},
            start_new_session=True,  # Ctrl-C is for this process, which then kills the worker
        )

    @classmethod
    def take(cls, is_extra: bool) -> "_Worker":
        """An extra one helps with small slides, and soon leaves its memory to the fits."""
        with suppress(ValueError):
            _idle.remove(worker := min(_idle[::-1], key=lambda worker: worker._is_extra))
            worker._timer.cancel()
            if worker._process.poll() is None:
                return worker
        return cls(*SLIDE_IMPORTS * is_extra, is_extra=is_extra)

    def rest(self) -> None:
        """Keep its networks loaded for a while, in case there is more to do."""
        self._timer = threading.Timer(
            _EXTRA_SECONDS if self._is_extra else _IDLE_SECONDS, self.retire
        )
        self._timer.daemon = True
        _idle.append(self)
        self._timer.start()

    def retire(self) -> None:
        with suppress(ValueError):  # it was taken meanwhile
            _idle.remove(self)
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def relay(self, order: object, events: "queue.SimpleQueue[tuple[_Worker, Any]]") -> None:
        """Pass on each record of the run's log, and then its error or None; or its exit code."""
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        try:
            self._process.stdin.write(pickle.dumps(order))
            self._process.stdin.flush()
            while isinstance(event := pickle.load(self._process.stdout), logging.LogRecord):
                events.put((self, event))
        except (OSError, EOFError, pickle.UnpicklingError):
            event = self._process.wait()
        events.put((self, event))

    def cause_of_death(self, code: int) -> str:
        if code < 0:
            return f"({signal.strsignal(-code)}), perhaps for lack of memory, or since it hung."
        self._errors.seek(0)
        return f"with code {code}:\n{self._errors.read()[-2000:].decode(errors='replace')}"


def warm_up(*imports: str) -> None:
    """Have a worker import its libraries while there is nothing to do but wait."""
    if not _idle:
        _Worker(*imports).rest()


@atexit.register
def retire_workers() -> None:
    for worker in list(_idle):
        worker.retire()


def launch(
    study: Study, tasks: Sequence[Task], since: float
) -> Generator[logging.LogRecord | NotReadyError | None, None, None]:
    """What the runs log, and as each ends, what set it back or None.

    Args:
        since: When this series of runs began. A worker opens the study once for each series.
    """
    waiting, busy, at_once = deque(tasks), dict[_Worker, Task](), _runs_at_once(study, tasks)
    events, watchdog = queue.SimpleQueue[tuple[_Worker, Any]](), Watchdog(study)
    try:
        while waiting or busy:
            while waiting and len(busy) < at_once:
                is_extra = bool(busy) and not study.settings.compute.scheduler
                busy[worker := _Worker.take(is_extra)] = task = waiting.popleft()
                order = (study.root, study.catalog, since), task
                threading.Thread(target=worker.relay, args=(order, events), daemon=True).start()
            try:
                worker, event = events.get(timeout=_WATCH_SECONDS)
            except queue.Empty:
                for message in watchdog.end_hung_runs():
                    yield logging.makeLogRecord({"msg": message, "levelno": logging.WARNING})
                continue
            if isinstance(event, int):
                event = _after_death(study, busy.pop(worker), worker.cause_of_death(event))
            elif not isinstance(event, logging.LogRecord):
                del busy[worker]
                worker.rest()
            if isinstance(event, StudyError):
                raise event
            yield event
    finally:
        for worker in busy:
            worker.kill()  # a study survives a kill at any moment


def _runs_at_once(study: Study, tasks: Sequence[Task]) -> int:
    """A small slide's run is mostly Python on one core, and takes little memory."""
    compute, inventory = study.settings.compute, published_inventory(study)
    if compute.scheduler and tasks[0].slide_id:
        return compute.slides_in_flight
    if len(tasks) < _MANY_SLIDES or not inventory:
        return 1
    from dask.system import CPU_COUNT

    with suppress(OSError, KeyError):
        paths = (study.root / inventory.slides[task.slide_id or ""].path for task in tasks)
        if all(sum(part.stat().st_size for part in parts_of(p)) < _SMALL_BYTES for p in paths):
            return min(2, int(CPU_COUNT), compute.slides_in_flight)
    return 1


def _after_death(study: Study, task: Task, cause: str) -> NotReadyError | StudyError:
    """A death in a slide's step counts against that slide, which fails at the third."""
    if task.slide_id and read_ledger(Store(study.root), task.slide_id).attempts:
        return NotReadyError(f"The process died {cause}")
    return StudyError(f"The run's process died {cause} Nothing is lost. Run again.")
