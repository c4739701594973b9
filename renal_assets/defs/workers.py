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
_IDLE_SECONDS, _WATCH_SECONDS = 300, 2
_IN_FLIGHT_ON_A_CLUSTER = 4
_idle: list["_Worker"] = []


class _Worker:
    def __init__(self, *imports: str) -> None:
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
    def take(cls) -> "_Worker":
        with suppress(IndexError):
            (worker := _idle.pop())._timer.cancel()
            if worker._process.poll() is None:
                return worker
        return cls()

    def rest(self) -> None:
        """Keep its networks loaded for a while, in case there is more to do."""
        self._timer = threading.Timer(_IDLE_SECONDS, self.retire)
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
    compute, waiting, busy = study.settings.compute, deque(tasks), dict[_Worker, Task]()
    usual = _IN_FLIGHT_ON_A_CLUSTER if compute.scheduler else 1
    at_once = (compute.slides_in_flight or usual) if tasks[0].slide_id else 1
    events, watchdog = queue.SimpleQueue[tuple[_Worker, Any]](), Watchdog(study)
    try:
        while waiting or busy:
            while waiting and len(busy) < at_once:
                busy[worker := _Worker.take()] = task = waiting.popleft()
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


def _after_death(study: Study, task: Task, cause: str) -> NotReadyError | StudyError:
    """A death in a slide's step counts against that slide, which fails at the third."""
    if task.slide_id and read_ledger(Store(study.root), task.slide_id).attempts:
        return NotReadyError(f"The process died {cause}")
    return StudyError(f"The run's process died {cause} Nothing is lost. Run again.")
