"""A step as Dagster assets: with a partition per slide, a frozen model, or a cohort's table."""

import dagster as dg
from pydantic import Field

from renal_assets.defs.inventory_asset import PARTITIONS
from renal_assets.defs.metadata import (
    asset_spec,
    check_result,
    check_spec,
    materialization,
    pictures_in,
    telling_of_model,
)
from renal_assets.defs.resources import CAUSE, RETRIES, Events, StudyResource
from renal_assets.errors import BadInputError, NotReadyError
from renal_assets.pipeline.planner import is_awaited
from renal_assets.pipeline.run_cohort import run_cohort_step
from renal_assets.pipeline.run_model import refit_model, run_model_step
from renal_assets.pipeline.run_slide import run_slide_step
from renal_assets.steps.declarations import CohortStep, ModelStep, SlideStep

SLIDES = dg.DynamicPartitionsDefinition(name=PARTITIONS)
_BAD_INPUT = {CAUSE: BadInputError.__name__}


def slide_assets(step: SlideStep, on_cluster: bool) -> dg.AssetsDefinition:
    assets, network = (
        {asset.name: asset for asset in step.assets},
        ["pytorch"] * step.uses_accelerator,
    )

    @dg.multi_asset(
        name=step.name,
        specs=[asset_spec(a, network + ["zarr"] * bool(a.stores)) for a in step.assets],
        check_specs=[
            check_spec(c, a.name, partitions_def=SLIDES) for a in step.assets for c in a.checks
        ],
        partitions_def=SLIDES,
        can_subset=True,
        retry_policy=RETRIES,
        pool="accelerator" if step.uses_accelerator and not on_cluster else None,
    )
    def compute(context: dg.AssetExecutionContext, study: StudyResource) -> Events:
        selected = {key.to_user_string() for key in context.selected_asset_keys}
        checked = {
            (k.asset_key.to_user_string(), k.name) for k in context.selected_asset_check_keys
        }
        wanted = selected | {name for name, _ in checked}
        with study.opened() as opened:
            results = run_slide_step(opened, step, context.partition_key, wanted)
        for result in results:
            if error := result.receipt.error:
                raise dg.Failure(
                    error, _BAD_INPUT | pictures_in(result.folder), allow_retries=False
                )
            if result.asset in selected:
                yield materialization(assets[result.asset], result)
            for check in assets[result.asset].checks:
                if (result.asset, check.name) in checked and check.name in result.readings:
                    yield check_result(check, result.asset, result.readings[check.name])

    return compute


class ModelConfig(dg.Config):
    refit: bool = Field(False, description="Fit anew on today's slides, which changes the scores.")


def model_asset(step: ModelStep) -> dg.AssetsDefinition:
    @dg.multi_asset(name=step.name, specs=[asset_spec(step, ["model"])], retry_policy=RETRIES)
    def compute(
        context: dg.AssetExecutionContext, config: ModelConfig, study: StudyResource
    ) -> Events:
        with study.opened() as opened:
            if config.refit:
                refit_model(opened, step)
            state, failures = run_model_step(opened, step), []
            for name, stain in state.stains.items():
                if step.name in stain.failures:
                    failures.append(f"{name}: {stain.failures[step.name]}")
                    context.log.error(failures[-1])
                elif step.name in stain.absent:
                    context.log.info(f"{name}: {stain.absent[step.name]}")
            if not state.models_of_kind(step.name):
                if failures:
                    raise dg.Failure("\n".join(failures), _BAD_INPUT, allow_retries=False)
                if is_awaited(state, step):
                    raise NotReadyError(
                        "A fit waits until every slide has arrived, finished or failed."
                    )
        version = dg.DataVersion(state.version_of(step.name))
        with telling_of_model(state, step.name) as metadata:
            yield dg.MaterializeResult(metadata=metadata, data_version=version)

    return compute


def cohort_asset(step: CohortStep) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=step.name,
        specs=[asset_spec(step, skippable=False)],
        check_specs=[check_spec(check, step.name) for check in step.checks],
        op_tags={"dagster/priority": -step.runs_last},
        retry_policy=RETRIES,
    )
    def compute(study: StudyResource) -> Events:
        with study.opened() as opened:
            result = run_cohort_step(opened, step)
        address = step.output and f"/{step.output.removesuffix('index.html')}"
        link = {"open": dg.MetadataValue.url(address)} if address else {}
        yield materialization(step, result, **link)
        yield from (check_result(c, step.name, result.readings[c.name]) for c in step.checks)

    return compute
