"""A study's Dagster instance."""

import glob
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

import dagster as dg
import yaml

from renal_assets.defs.watchdog import mark_of
from renal_assets.errors import StudyError
from renal_assets.results.files import is_locked, write_atomically
from renal_assets.results.ledger import forget_reported
from renal_assets.results.store import Store

_RUNNING = [
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]
_WAITING = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.NOT_STARTED]
_START_SECONDS = 300
UI_STARTED = "RENAL_UI_STARTED"


def open_instance(store: Store) -> dg.DagsterInstance:
    with store.lock("instance"):  # two processes that create one at once both crash
        settings = store.dagster_home / "dagster.yaml"
        if not settings.exists():
            template = resources.files("renal_assets.defs").joinpath("dagster.yaml")
            write_atomically(settings, template.read_bytes())
        try:
            # Dagster finds its settings by a glob, which misses them if the path has brackets.
            overrides = yaml.safe_load(settings.read_bytes())
            instance = dg.DagsterInstance.local_temp(str(store.dagster_home), overrides)
            instance.get_runs_count()  # each storage makes its tables when first used
            is_new = not instance.all_asset_keys()
            instance.all_instigator_state()
        except Exception as error:  # of YAML, Dagster, or whichever database driver it names
            store.require_room(error)
            cause = str(error).partition("Stack Trace:")[0].strip()
            raise StudyError(
                f"Dagster's history cannot be opened. Check {settings}, or move its folder aside "
                f"to start a new history. No score depends on it.\n{cause}"
            ) from error
        if is_new:
            forget_reported(store)
        return instance


@contextmanager
def home_for_dagster(store: Store) -> Iterator[Path]:
    """The instance's folder, through a link if Dagster would misread its path as a glob."""
    if glob.escape(str(store.dagster_home)) == str(store.dagster_home):
        yield store.dagster_home
        return
    with tempfile.TemporaryDirectory(prefix="renal-") as folder:
        (link := Path(folder, "dagster")).symlink_to(store.dagster_home)
        yield link


def ui_started() -> float:
    """When the `renal ui` that this process belongs to began, or else 0."""
    return float(os.environ.get(UI_STARTED, 0))


def recent_since(seconds: float) -> float:
    """That long ago, or the start of this `renal ui` if later.

    What died before then may have died with the machine, which says nothing against the work.
    """
    return max(time.time() - seconds, ui_started())


def live_runs(instance: dg.DagsterInstance, store: Store) -> list[dg.DagsterRun]:
    """Those that are queued or going. Killed ones, which would keep their slots, are failed."""
    live = []
    for record in instance.get_run_records(dg.RunsFilter(statuses=_RUNNING + _WAITING)):
        run = record.dagster_run
        started = mark_of(store, run.run_id)
        silent = record.update_timestamp.timestamp() < recent_since(_START_SECONDS)
        suspect = run.status != dg.DagsterRunStatus.QUEUED and (started.exists() or silent)
        if suspect and not is_locked(store.lock(started.stem)):
            instance.report_run_failed(run, "The run's process died, or hung and was ended.")
            started.unlink(missing_ok=True)
        else:
            live.append(run)
    return live
