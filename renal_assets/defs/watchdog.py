"""Tell a live run from a killed one, and end one that hangs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from renal_assets.results.files import write_atomically
from renal_assets.results.store import Store
from renal_assets.study.folder import Study

_BUSY_SECONDS, _IDLE_SHARE = 0.2, 0.001  # even a hung process has threads that tick
_MINUTES, _MINUTES_ON_A_CLUSTER = 5, 24 * 60


def mark_of(store: Store, run_id: str) -> Path:
    return store.root / "locks" / f"run-{run_id}.started"


@contextmanager
def marked_alive(store: Store, run_id: str) -> Iterator[None]:
    """Hold a lock for the life of a run, beside a mark that names its process."""
    mark, process = mark_of(store, run_id), psutil.Process()
    with store.lock(mark.stem) as lock:
        write_atomically(mark, f"{process.pid} {process.create_time()}".encode())
        try:
            yield
        finally:
            mark.unlink(missing_ok=True)
    Path(lock.lock_file).unlink(missing_ok=True)


class Watchdog:
    """A run hangs if it uses no processor time. A limit on its length would end slow ones too."""

    def __init__(self, study: Study) -> None:
        compute, self._store = study.settings.compute, Store(study.root)
        usual = _MINUTES_ON_A_CLUSTER if compute.scheduler else _MINUTES
        self._minutes, self._seen = compute.hung_minutes or usual, dict[Path, tuple[float, float]]()

    def end_hung_runs(self) -> Iterator[str]:
        """Call this often. Gives a message for each run that it kills."""
        seen, self._seen = self._seen, {}
        for mark in self._store.root.glob("locks/run-*.started"):
            with suppress(psutil.Error, OSError, ValueError):
                pid, created = mark.read_text().split()
                process, now = psutil.Process(int(pid)), time.monotonic()
                if abs(process.create_time() - float(created)) > 1:
                    continue  # another process has the number, here or on another machine
                family = [process, *process.children(recursive=True)]
                used = sum(sum(one.cpu_times()[:4]) for one in family)
                before, since = seen.get(mark, (-1, now))
                is_busy = used > before + _BUSY_SECONDS + _IDLE_SHARE * (now - since)
                self._seen[mark] = (used, now) if is_busy else (before, since)
                if now > self._seen[mark][1] + 60 * self._minutes:
                    for one in family:
                        one.kill()
                    mark.write_bytes(b"")
                    yield f"A run did nothing for {self._minutes:g} minutes, and was ended."
