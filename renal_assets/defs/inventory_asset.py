"""The inventory, and the slides' partitions that follow it."""

import importlib

import dagster as dg

from renal_assets.defs.metadata import check_result, check_spec
from renal_assets.defs.resources import RETRIES, Events, StudyResource
from renal_assets.defs.workers import SLIDE_IMPORTS
from renal_assets.errors import StudyError
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.ledger import COHORT, editing_ledger
from renal_assets.results.models import ModelShelf
from renal_assets.results.store import Store
from renal_assets.steps.checks import Check, at_most, none_of
from renal_assets.steps.declarations import INVENTORY
from renal_assets.steps.inventory import Inventory, publish_inventory, take_inventory
from renal_assets.study.folder import Study

PARTITIONS = "slides"
_READABLE = Check[str | None](
    "folder_readable",
    "unreadable",
    "1 if the slides, slides.csv or names.csv cannot be read as they are.",
    "No change to the study is taken in until this is mended.",
    lambda problem: at_most(bool(problem), 0, problem or ""),
)
_LISTED = Check[Inventory](
    "slides_listed",
    "unlisted",
    "Slides that slides.csv does not list.",
    "They wait for a row that gives their stain.",
    lambda inventory: none_of(inventory.awaiting_rows),
)


def sync_partitions(instance: dg.DagsterInstance, inventory: Inventory) -> None:
    """A partition for each slide that is not set aside, and no other."""
    wanted = {name for name, entry in inventory.slides.items() if not entry.details.is_set_aside}
    present = set(instance.get_dynamic_partitions(PARTITIONS))
    if wanted - present:
        instance.add_dynamic_partitions(PARTITIONS, sorted(wanted - present))
    for name in present - wanted:
        instance.delete_dynamic_partition(PARTITIONS, name)


def refresh_inventory(instance: dg.DagsterInstance, study: Study, inventory: Inventory) -> str:
    """Publish it, and give its version."""
    publish_inventory(study, inventory)
    sync_partitions(instance, inventory)
    version = fingerprint(inventory.model_dump())
    with editing_ledger(Store(study.root), COHORT) as ledger:
        ledger.problem, ledger.reported[INVENTORY] = None, version
    return version


def _import_for_slides() -> None:
    for module in SLIDE_IMPORTS:
        importlib.import_module(module)


@dg.asset(
    name=INVENTORY,
    group_name="slides",
    retry_policy=RETRIES,
    check_specs=[check_spec(check, INVENTORY) for check in (_READABLE, _LISTED)],
)
def slide_inventory(context: dg.AssetExecutionContext, study: StudyResource) -> Events:
    """The slides in the study's folder, with slides.csv and their annotations."""
    with study.opened() as opened, (store := Store(opened.root)).lock("inventory"):
        ModelShelf(opened.root).require_format()
        try:
            inventory = take_inventory(opened, meanwhile=_import_for_slides)
        except StudyError as error:
            with editing_ledger(store, COHORT) as ledger:
                ledger.problem = str(error)
            yield check_result(_READABLE, INVENTORY, _READABLE.measure(str(error)), "ERROR")
            raise
        version = refresh_inventory(context.instance, opened, inventory)
    for notice in inventory.notices[:20]:
        context.log.warning(notice)
    yield dg.MaterializeResult(
        metadata={"n_slides": len(inventory.slides), "still_copying": len(inventory.waiting)},
        data_version=dg.DataVersion(version),
    )
    yield check_result(_READABLE, INVENTORY, _READABLE.measure(None))
    yield check_result(_LISTED, INVENTORY, _LISTED.measure(inventory))
