"""Run a step of the whole study, and swap in the snapshot."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from renal_assets.errors import NotReadyError
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.resolve import resolve_cohort, resolve_study
from renal_assets.pipeline.run_slide import StepResult
from renal_assets.results.bundles import bundled
from renal_assets.results.exports import mirror
from renal_assets.results.fingerprints import checksum
from renal_assets.results.ledger import COHORT, editing_ledger
from renal_assets.results.models import ModelShelf
from renal_assets.results.snapshot import new_snapshot
from renal_assets.results.store import Store
from renal_assets.results.tables import Table
from renal_assets.steps.declarations import CohortStep
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.study.folder import Study


def run_cohort_step(study: Study, step: CohortStep) -> StepResult:
    store = Store(study.root)
    with store.lock("cohort"):
        state = resolve_study(study)
        if reason := state.why_tables_wait():
            raise NotReadyError(reason)
        if step.name not in state.fingerprints:
            raise NotReadyError(f"What {step.name} is made from is not up to date.")
        key, reused = state.fingerprints[step.name], step.name in state.receipts
        if not reused or step.output:
            if step.output:
                with editing_ledger(store, COHORT) as ledger:
                    ledger.reported.pop(step.name, None)
            with store.draft() as folder:
                receipt = step.run(state, folder)
                resolve_cohort(state)
                if state.fingerprints.get(step.name) != key:
                    raise NotReadyError(f"An input of {step.name} changed while it was read.")
                store.publish(folder, step.name, key, receipt)
            resolve_cohort(state)
        if step.swaps_snapshot:
            with editing_ledger(store, COHORT) as ledger:  # so that a crash leaves the swap due
                for other in steps_of(study).cohort:
                    if other.swaps_snapshot and (other is step or other.name not in state.receipts):
                        ledger.reported.pop(other.name, None)
            _swap_snapshot(state)
            with editing_ledger(store, COHORT) as ledger:
                ledger.digest = str(checksum(str(store.database)))
        with editing_ledger(store, COHORT) as ledger:
            ledger.reported[step.name] = key
    readings = {check.name: found for check in step.checks if (found := check.measure(state))}
    receipt, folder = state.receipts[step.name], state.result(step.name)
    return StepResult(step.name, key, receipt, folder, reused, readings)


def _swap_snapshot(state: StudyState) -> None:
    """A cohort table that does not match today's inputs is absent, never stale."""
    steps = steps_of(state.study)
    with new_snapshot(state.store) as snapshot:
        for table in {t.name: t for asset in steps.slide_assets for t in asset.tables}.values():
            keyed = Table("", "", {"slide_id": ("VARCHAR", "The slide.")})
            schema = keyed.extended(table.columns).schema()
            snapshot.add_table(table, schema, _slide_parts(state, table, schema))
        for step in steps.cohort:
            if step.name in state.receipts:
                for table in step.tables:
                    rows = table.read(state.result(step.name))
                    snapshot.add_table(table, rows.schema, [rows])
                for add_views in step.views:
                    add_views(snapshot)
    for asset in steps.slide_assets:
        having = [slide for slide in state.slides.values() if asset.name in slide.receipts]
        for name, folder in asset.exports.items():
            _export(state, asset.name, name, folder, having)
    with ModelShelf(state.study.root).editing() as sets:
        for name, stain in state.stains.items():
            models = sets.of(name)
            models.active = stain.model_ids()
            if any(card.n_slides for card in stain.models.values()):
                models.remember(models.pinned | models.active, state.study.settings.scale())


def _export(
    state: StudyState, asset: str, name: str, folder: str, having: list[SlideState]
) -> None:
    slides = {slide.slide_id + Path(name).suffix: slide for slide in having}
    files = {k: state.store.folder(asset, s.fingerprints[asset]) / name for k, s in slides.items()}
    mirror(state.store.root / folder, files, lambda target: slides[target].result(asset))


def _slide_parts(state: StudyState, table: Table, schema: pa.Schema) -> Iterator[pa.Table]:
    assets = steps_of(state.study).slide_assets
    makers = [asset.name for asset in reversed(assets) if table in asset.tables]
    members = {
        slide_id: (asset, slide.fingerprints[asset], len(table.columns))
        for slide_id, slide in state.slides.items()
        if (asset := next((name for name in makers if name in slide.receipts), None))
    }

    def joined(slide_ids: list[str]) -> pa.Table:
        parts = [schema.empty_table()]
        for slide_id in slide_ids:
            rows = table.read(state.slides[slide_id].result(members[slide_id][0]))
            parts.append(pa.table([pa.repeat(slide_id, len(rows)), *rows.columns], schema=schema))
        return pa.concat_tables(parts)

    return bundled(state.store, table.name, members, joined)
