"""The jobs, and which of them carries out a task."""

import dagster as dg

from renal_assets.pipeline.catalog import COHORT_STEPS, MODEL_STEPS, SLIDE_ASSETS
from renal_assets.pipeline.planner import Task
from renal_assets.results.fingerprints import fingerprint
from renal_assets.steps.declarations import INVENTORY

TASK_TAG = "renal/task"

_SELECTIONS = {
    "refresh_inventory": ([INVENTORY], "Look for new, changed and removed slides."),
    "process_slide": ([asset.name for asset in SLIDE_ASSETS], "Take one slide to its scores."),
    "fit_models": ([step.name for step in MODEL_STEPS], "Fit the frozen models that are due."),
    "publish_cohort": ([step.name for step in COHORT_STEPS], "Rebuild the study's tables."),
}
JOBS = {
    name: dg.define_asset_job(name, assets, description=description)
    for name, (assets, description) in _SELECTIONS.items()
}


def run_request(task: Task) -> dg.RunRequest:
    """No run key: Dagster remembers one for ever, and a file may go back to what it was."""
    return dg.RunRequest(
        job_name=next(
            name for name, (assets, _) in _SELECTIONS.items() if task.assets[0] in assets
        ),
        asset_selection=[dg.AssetKey(name) for name in task.assets],
        partition_key=task.slide_id,
        run_config={"ops": {name: {"config": {"refit": True}} for name in task.assets}}
        if task.refit
        else {},
        tags={TASK_TAG: fingerprint(task.assets, task.slide_id)},
    )
