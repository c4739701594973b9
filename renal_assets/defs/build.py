"""Assemble one study's definitions."""

import warnings

import dagster as dg

from renal_assets.defs.ingestion import inventory_schedule, launch_due_runs
from renal_assets.defs.jobs import JOBS
from renal_assets.defs.resources import StudyResource
from renal_assets.defs.slide_assets import slide_assets, slide_inventory
from renal_assets.defs.study_assets import cohort_asset, model_asset
from renal_assets.errors import StudyError
from renal_assets.pipeline.catalog import COHORT_STEPS, MODEL_STEPS, SLIDE_STEPS
from renal_assets.study.folder import Study


def build_definitions(study: Study) -> dg.Definitions:
    # Partitioned asset checks are a preview; the pinned Dagster is tested with them.
    warnings.filterwarnings("ignore", category=dg.PreviewWarning)
    try:
        schedule = inventory_schedule(study.settings.ingest.cron)
    except dg.DagsterInvalidDefinitionError as error:
        raise StudyError(
            'study.toml: ingest.cron is not a cron schedule. Every night at two is "0 2 * * *".'
        ) from error
    return dg.Definitions(
        assets=[
            slide_inventory,
            *(slide_assets(step, bool(study.settings.compute.scheduler)) for step in SLIDE_STEPS),
            *map(model_asset, MODEL_STEPS),
            *map(cohort_asset, COHORT_STEPS),
        ],
        jobs=list(JOBS.values()),
        schedules=[schedule],
        sensors=[launch_due_runs],
        resources={"study": StudyResource(root=str(study.root))},
        executor=dg.in_process_executor,
    )
