"""Assemble one study's definitions."""

import warnings

import dagster as dg

from renal_assets.defs.assets import cohort_asset, model_asset, slide_assets
from renal_assets.defs.ingestion import due_runs_sensor, inventory_schedule
from renal_assets.defs.inventory_asset import slide_inventory
from renal_assets.defs.jobs import jobs_of
from renal_assets.defs.resources import StudyResource
from renal_assets.errors import StudyError
from renal_assets.pipeline.catalog import steps_of
from renal_assets.study.folder import Study


def build_definitions(study: Study) -> dg.Definitions:
    # Partitioned asset checks are a preview; the pinned Dagster is tested with them.
    warnings.filterwarnings("ignore", category=dg.PreviewWarning)
    jobs = jobs_of(steps := steps_of(study))
    try:
        schedule = inventory_schedule(jobs[0], study.settings.ingest.cron)
    except dg.DagsterInvalidDefinitionError as error:
        raise StudyError(
            'study.toml: ingest.cron is not a cron schedule. Every night at two is "0 2 * * *".'
        ) from error
    return dg.Definitions(
        assets=[
            slide_inventory,
            *(slide_assets(step, bool(study.settings.compute.scheduler)) for step in steps.slide),
            *map(model_asset, steps.models),
            *map(cohort_asset, steps.cohort),
        ],
        jobs=jobs,
        schedules=[schedule],
        sensors=[due_runs_sensor(jobs)],
        resources={"study": StudyResource(root=str(study.root), catalog=list(study.catalog))},
        executor=dg.in_process_executor,
    )
