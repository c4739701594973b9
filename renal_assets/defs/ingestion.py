"""The schedule that notices changes, and the sensor that acts on them."""

import datetime as dt
from pathlib import Path
from typing import Any

import dagster as dg

from renal_assets.defs.instance import live_runs, recent_since, ui_started
from renal_assets.defs.jobs import TASK_TAG, run_request
from renal_assets.defs.resources import StudyResource
from renal_assets.defs.slide_assets import sync_partitions
from renal_assets.pipeline.audit import audit
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.planner import Task, plan
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.results.files import is_locked
from renal_assets.results.store import Store
from renal_assets.steps.declarations import INVENTORY
from renal_assets.steps.inventory import published_inventory, take_inventory

MAX_RUNS_PER_TICK = 25
_REST_AFTER_FAILURE_SECONDS = 120
_RETRY_BROKEN_SECONDS = 3600


def inventory_schedule(job: Any, cron: str) -> dg.ScheduleDefinition:
    @dg.schedule(
        job=job,
        cron_schedule=cron,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def watch_slides(study: StudyResource) -> dg.RunRequest | dg.SkipReason:
        """Refresh slide_inventory if the study's folder has changed, or else audit some results."""
        opened = study.open()
        if take_inventory(opened) == published_inventory(opened):
            audit(resolve_study(opened))
            return dg.SkipReason("Nothing has changed.")
        return dg.RunRequest()

    return watch_slides


def due_runs_sensor(jobs: list[Any]) -> dg.SensorDefinition:
    running = dg.DefaultSensorStatus.RUNNING
    return dg.sensor(jobs=jobs, minimum_interval_seconds=5, default_status=running)(launch_due_runs)


def launch_due_runs(
    context: dg.SensorEvaluationContext, study: StudyResource
) -> list[dg.RunRequest] | dg.SkipReason:
    """Launch what the planner says is missing or out of date."""
    instance, store = context.instance, Store(Path(study.root))
    if is_locked(store.lock("run")) or live_runs(instance, store) or _backfilling(instance):
        return dg.SkipReason("Runs are under way.")
    opened = study.open()
    with store.lock("inventory"):
        if inventory := published_inventory(opened):
            sync_partitions(instance, inventory)
    tasks, idle = [Task((INVENTORY,))], "Everything is up to date."
    if inventory:
        state = resolve_study(opened, inventory)
        tasks = plan(state, retry_before=recent_since(_RETRY_BROKEN_SECONDS))
        idle = "Slides are still being copied." if inventory.waiting else idle
        idle = state.why_tables_wait() or idle
    if not tasks:
        return dg.SkipReason(idle)
    resting = _recently_failed(instance)
    requests = [
        r
        for r in (run_request(steps_of(opened), task) for task in tasks)
        if r.tags[TASK_TAG] not in resting
    ]
    return requests[:MAX_RUNS_PER_TICK] or dg.SkipReason("What is due failed a moment ago.")


def _backfilling(instance: dg.DagsterInstance) -> bool:
    return any(
        backfill.status.value == "REQUESTED" for backfill in instance.get_backfills(limit=10)
    )


def _recently_failed(instance: dg.DagsterInstance) -> set[str | None]:
    filters = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED],
        updated_after=dt.datetime.fromtimestamp(recent_since(_REST_AFTER_FAILURE_SECONDS), dt.UTC),
        created_after=dt.datetime.fromtimestamp(ui_started(), dt.UTC),
    )
    return {run.tags.get(TASK_TAG) for run in instance.get_runs(filters)}
