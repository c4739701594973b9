"""The inventory, and the assets that have a partition per slide."""

from collections.abc import Iterator

import dagster as dg

from renal_assets.defs.metadata import check_result, materialization, pictures_in
from renal_assets.defs.resources import CAUSE, StudyResource
from renal_assets.errors import BadInputError
from renal_assets.pipeline.resolve import MAX_ATTEMPTS
from renal_assets.pipeline.run_slide import run_slide_step
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.models import ModelShelf
from renal_assets.results.store import Store
from renal_assets.steps.declarations import INVENTORY, Asset, SlideStep
from renal_assets.steps.inventory import Inventory, publish_inventory, take_inventory

PARTITIONS = "slides"
SLIDES = dg.DynamicPartitionsDefinition(name=PARTITIONS)
RETRIES = dg.RetryPolicy(max_retries=MAX_ATTEMPTS - 1, delay=1, backoff=dg.Backoff.EXPONENTIAL)


def sync_partitions(instance: dg.DagsterInstance, inventory: Inventory) -> None:
    """A partition for each slide that is not excluded, and no other."""
    wanted = {name for name, entry in inventory.slides.items() if not entry.details.exclude}
    present = set(instance.get_dynamic_partitions(PARTITIONS))
    if wanted - present:
        instance.add_dynamic_partitions(PARTITIONS, sorted(wanted - present))
    for name in present - wanted:
        instance.delete_dynamic_partition(PARTITIONS, name)


@dg.asset(name=INVENTORY, group_name="slides", retry_policy=RETRIES)
def slide_inventory(
    context: dg.AssetExecutionContext, study: StudyResource
) -> dg.MaterializeResult[None]:
    """The slides in the study's folder, with slides.csv and their annotations."""
    with study.opened() as opened, Store(opened.root).lock("inventory"):
        ModelShelf(opened.root).require_format()
        inventory = take_inventory(opened)
        publish_inventory(opened, inventory)
        sync_partitions(context.instance, inventory)
    for notice in inventory.notices[:20]:
        context.log.warning(notice)
    return dg.MaterializeResult(
        metadata={"n_slides": len(inventory.slides), "still_copying": len(inventory.waiting)},
        data_version=dg.DataVersion(fingerprint(inventory.model_dump())),
    )


def asset_spec(asset: Asset, skippable: bool = False) -> dg.AssetSpec:
    return dg.AssetSpec(
        asset.name,
        deps=asset.needs,
        description=asset.description,
        group_name=asset.group,
        code_version=str(asset.version),
        skippable=skippable,
    )


def slide_assets(step: SlideStep, on_cluster: bool) -> dg.AssetsDefinition:
    checks = {asset.name: asset.checks for asset in step.assets}

    @dg.multi_asset(
        name=step.name,
        specs=[asset_spec(asset, skippable=True) for asset in step.assets],
        check_specs=[
            dg.AssetCheckSpec(c.name, asset=name, description=c.quantity, partitions_def=SLIDES)
            for name in checks
            for c in checks[name]
        ],
        partitions_def=SLIDES,
        can_subset=True,
        retry_policy=RETRIES,
        pool="accelerator" if step.uses_accelerator and not on_cluster else None,
    )
    def compute(
        context: dg.AssetExecutionContext, study: StudyResource
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        selected = {key.to_user_string() for key in context.selected_asset_keys}
        checked = {
            (k.asset_key.to_user_string(), k.name) for k in context.selected_asset_check_keys
        }
        wanted = selected | {name for name, _ in checked}
        with study.opened() as opened:
            results = run_slide_step(opened, step, context.partition_key, wanted)
        for result in results:
            receipt = result.receipt
            if not receipt.error and result.asset in selected:
                yield materialization(result)
            for check in checks[result.asset]:
                if (result.asset, check.name) in checked and check.name in result.readings:
                    yield check_result(check, result)
            if receipt.error:
                metadata = {CAUSE: BadInputError.__name__} | pictures_in(result.folder)
                raise dg.Failure(receipt.error, metadata, allow_retries=False)

    return compute
