"""The jobs, and which of them carries out a task."""

from typing import Any

import dagster as dg

from renal_assets.pipeline.planner import Task
from renal_assets.results.fingerprints import fingerprint
from renal_assets.steps.declarations import INVENTORY
from renal_assets.steps.step_list import StepList

TASK_TAG = "renal/task"
_DESCRIPTIONS = {
    "refresh_inventory": "Look for new, changed and removed slides.",
    "process_slide": "Take one slide to its scores.",
    "fit_models": "Fit the frozen models that are due.",
    "publish_cohort": "Rebuild the study's tables.",
}


def _selections(steps: StepList) -> dict[str, list[str]]:
    kinds = (steps.slide_assets, steps.models, steps.cohort)
    names = [[INVENTORY], *([asset.name for asset in assets] for assets in kinds)]
    return dict(zip(_DESCRIPTIONS, names, strict=True))


def jobs_of(steps: StepList) -> list[Any]:
    return [
        dg.define_asset_job(name, assets, description=_DESCRIPTIONS[name])
        for name, assets in _selections(steps).items()
    ]


def run_request(steps: StepList, task: Task) -> dg.RunRequest:
    """No run key: Dagster remembers one for ever, and a file may go back to what it was."""
    refits = {name: {"config": {"refit": True}} for name in task.assets}
    return dg.RunRequest(
        job_name=next(name for name, own in _selections(steps).items() if task.assets[0] in own),
        asset_selection=[dg.AssetKey(name) for name in task.assets],
        partition_key=task.slide_id,
        run_config={"ops": refits} if task.refit else {},
        tags={TASK_TAG: fingerprint(task.assets, task.slide_id)},
    )
