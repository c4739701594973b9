"""The schedule that notices changes, and the sensor that acts on them."""

import datetime as dt
import time
from pathlib import Path
from typing import Any

import dagster as dg

from renal_assets.defs.instance import live_runs, recent_since, ui_started
from renal_assets.defs.inventory_asset import refresh_inventory, sync_partitions
from renal_assets.defs.jobs import TASK_TAG, run_request
from renal_assets.defs.metadata import telling_of_model
from renal_assets.defs.resources import StudyResource
from renal_assets.errors import StudyError
from renal_assets.pipeline.audit import audit
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.planner import Task, plan, untold_models
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.results.files import is_locked
from renal_assets.results.ledger import COHORT, read_ledger
from renal_assets.results.store import Store
from renal_assets.steps.declarations import INVENTORY
from renal_assets.steps.inventory import published_inventory, take_inventory
from renal_assets.study.folder import Study
from renal_assets.study.review import ReviewFolder

MAX_RUNS_PER_TICK = 25
_REST_AFTER_FAILURE_SECONDS = 120
_RETRY_BROKEN_SECONDS = 3600
_PAUSE_SECONDS = 2


def inventory_schedule(job: Any, cron: str) -> dg.ScheduleDefinition:
    @dg.schedule(
        job=job,
        cron_schedule=cron,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def watch_slides(
        context: dg.ScheduleEvaluationContext, study: StudyResource
    ) -> dg.RunRequest | dg.SkipReason:
        """Refresh slide_inventory if the study's folder has changed, or else audit some results."""
        opened, known = study.open(), read_ledger(Store(Path(study.root)), COHORT).problem
        try:
            if take_inventory(opened) != published_inventory(opened) or known:
                return dg.RunRequest()
        except StudyError as error:
            return dg.SkipReason(known) if str(error) == known else dg.RunRequest()
        audit(state := resolve_study(opened))
        for step in untold_models(state):  # even while the sensor is paused
            with telling_of_model(state, step.name) as metadata:
                tags = {"dagster/data_version": state.version_of(step.name)}
                event = dg.AssetMaterialization(step.name, metadata=metadata, tags=tags)
                context.instance.report_runless_asset_event(event)
        return dg.SkipReason("Nothing has changed.")

    return watch_slides


def due_runs_sensor(jobs: list[Any]) -> dg.SensorDefinition:
    running = dg.DefaultSensorStatus.RUNNING
    return dg.sensor(jobs=jobs, minimum_interval_seconds=2, default_status=running)(launch_due_runs)


def launch_due_runs(
    context: dg.SensorEvaluationContext, study: StudyResource
) -> list[dg.RunRequest] | dg.SkipReason:
    """Launch what the planner says is missing or out of date."""
    instance, store = context.instance, Store(Path(study.root))
    if is_locked(store.lock("run")) or _backfilling(instance):
        return dg.SkipReason("`renal run` or a backfill is under way.")
    if live := live_runs(instance, store):
        return dg.SkipReason(f"Runs are under way. The oldest is {live[-1].run_id[:8]}.")
    try:
        return _due_runs(instance, study.open())
    except StudyError as error:
        return dg.SkipReason(f"Nothing can run. {error}")


def _due_runs(instance: dg.DagsterInstance, opened: Study) -> list[dg.RunRequest] | dg.SkipReason:
    store, last_edit = Store(opened.root), ReviewFolder(opened.root).last_change()
    if 0 <= time.time() - last_edit < _PAUSE_SECONDS:
        return dg.SkipReason("Somebody is editing in the report.")
    with store.lock("inventory"):
        if (inventory := published_inventory(opened)) and inventory.last_edit != last_edit:
            # At once, and with no run of its own, since somebody waits for the scores.
            version = refresh_inventory(instance, opened, inventory := take_inventory(opened))
            tags = {"dagster/data_version": version}
            instance.report_runless_asset_event(dg.AssetMaterialization(INVENTORY, tags=tags))
        elif inventory:
            sync_partitions(instance, inventory)
    problem = read_ledger(store, COHORT).problem
    tasks, idle = [] if problem else [Task((INVENTORY,))], "Everything is up to date."
    if inventory:
        state = resolve_study(opened, inventory)
        tasks = plan(state, retry_before=recent_since(_RETRY_BROKEN_SECONDS))
        idle = "Slides wait for their rows in slides.csv." if inventory.awaiting_rows else idle
        idle = "Slides are still being copied." if inventory.waiting else idle
        idle = state.why_tables_wait() or idle
    if not tasks:
        return dg.SkipReason(f"Ingestion has stopped. {problem}" if problem else idle)
    resting = _recently_failed(instance, last_edit)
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


def _recently_failed(instance: dg.DagsterInstance, last_edit: float) -> set[str | None]:
    """An edit cuts short the runs that began before it, which says nothing against their work."""
    filters = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED],
        updated_after=dt.datetime.fromtimestamp(recent_since(_REST_AFTER_FAILURE_SECONDS), dt.UTC),
        created_after=dt.datetime.fromtimestamp(max(ui_started(), last_edit + 1), dt.UTC),
    )
    return {run.tags.get(TASK_TAG) for run in instance.get_runs(filters)}
