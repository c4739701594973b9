"""Run the jobs in this process, on the instance that the UI shows. A worker runs this module."""

import gc
import importlib
import logging
import os
import pickle
import queue
import sys
import threading
from logging.handlers import QueueHandler
from typing import Any

import dagster as dg

from renal_assets.defs.build import build_definitions
from renal_assets.defs.connections import keeping_connections
from renal_assets.defs.instance import live_runs, open_instance
from renal_assets.defs.inventory_asset import sync_partitions
from renal_assets.defs.jobs import run_request
from renal_assets.defs.resources import CAUSE
from renal_assets.errors import NotReadyError, StudyError
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.planner import Task
from renal_assets.results.store import Store
from renal_assets.steps.inventory import published_inventory
from renal_assets.study.folder import Study

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Launcher:
    """Keeps the definitions, the instance and the encoder warm between runs."""

    def __init__(self, study: Study) -> None:
        store = self._store = Store(study.root)
        self._steps, self._definitions = steps_of(study), build_definitions(study)
        self._selected: dict[tuple[str, ...], dg.JobDefinition] = {}
        with keeping_connections():
            self._instance = open_instance(store)
        live_runs(self._instance, store)
        if inventory := published_inventory(study):
            sync_partitions(self._instance, inventory)

    def _job(self, name: str, assets: tuple[str, ...]) -> dg.JobDefinition:
        """Dagster would select these assets, and take the job's snapshot, again for each slide."""
        job = self._definitions.resolve_job_def(name)
        if assets not in self._selected:
            keys = list(map(dg.AssetKey, assets))
            self._selected[assets] = dg.JobDefinition.as_ephemeral_job(job, {}, {}, None, keys)
        vars(job)["as_ephemeral_job"] = lambda **_same: self._selected[assets]
        return job

    def close(self) -> None:
        self._instance.dispose()

    def launch(self, task: Task) -> None:
        """Run a task. A slide's own failure is recorded in its state, and raises nothing.

        Raises:
            NotReadyError: An input changed under the run, so the plan is out of date.
            StudyError: Nothing can go on.
        """
        request = run_request(self._steps, task)
        self._store.require_room()
        with self._store.explaining_errors(), keeping_connections():
            result = self._job(request.job_name or "", task.assets).execute_in_process(
                run_config={**_QUIET, **request.run_config},
                instance=self._instance,
                partition_key=request.partition_key,
                asset_selection=request.asset_selection,
                tags=request.tags,
                raise_on_error=False,
            )
        failures = [event.step_failure_data for event in result.get_step_failure_events()]
        if not result.success and not failures:
            raise StudyError(f"The run of {task} failed. `renal ui` shows its log.")
        for failure in failures:
            stated, error = failure.user_failure_data, failure.error
            if stated and CAUSE in stated.metadata:
                for kind in (NotReadyError, StudyError):
                    if stated.metadata[CAUSE] == dg.MetadataValue.text(kind.__name__):
                        raise kind(stated.description)
            elif error and task.slide_id is None:
                while error.cause:
                    error = error.cause
                raise StudyError(f"The run of {task} failed: {error.to_string()}")


class _Channel:
    """The worker's end of its pipes. Libraries keep the standard streams, which lead elsewhere."""

    def __init__(self) -> None:
        self.orders, self._lock = queue.SimpleQueue[Any](), threading.Lock()
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        try:
            while True:
                self.orders.put(pickle.load(self._input))
        finally:
            os._exit(0)  # the parent has gone, even by SIGKILL

    def put_nowait(self, event: object) -> None:
        with self._lock:
            self._output.write(pickle.dumps(event))
            self._output.flush()


def _work(channel: Any) -> None:
    gc.set_threshold(50_000)
    for module in sys.argv[1:]:
        importlib.import_module(module)
    (logger := logging.getLogger("renal_assets")).addHandler(QueueHandler(channel))
    logger.setLevel(logging.INFO)
    launchers: dict[object, Launcher] = {}
    while True:
        series, task = channel.orders.get()
        try:
            if series not in launchers:
                while launchers:
                    launchers.popitem()[1].close()
                launchers[series] = Launcher(Study.open(*series[:2]))
            launchers[series].launch(task)
        except (NotReadyError, StudyError, OSError) as error:
            channel.put_nowait(StudyError(error) if isinstance(error, OSError) else error)
        else:
            channel.put_nowait(None)


if __name__ == "__main__":
    _work(_Channel())
