"""Have Dagster's UI ask the planner what is out of date.

Dagster itself compares each asset with its upstream. It knows nothing of settings, of frozen
models, or of a slide's own part of the inventory, and it gives up at 100 partitions.
"""

import os
from functools import cached_property

from dagster._core.definitions.data_version import (
    CachingStaleStatusResolver,
    StaleCause,
    StaleCauseCategory,
    StaleStatus,
)
from dagster._core.definitions.events import AssetKeyPartitionKey

from renal_assets.errors import NotReadyError, StudyError
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.planner import is_awaited
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.results.ledger import COHORT, read_ledger
from renal_assets.steps.declarations import INVENTORY, NOTHING, CohortStep, ModelStep
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.study.folder import Study


def why_stale(state: StudyState, name: str, slide_id: str | None) -> str | None:
    """Of an asset that Dagster shows as materialized."""
    asset, ledger = steps_of(state.study).assets.get(name), read_ledger(state.store, COHORT)
    if asset is None or name in state.unused:
        return ledger.problem if name == INVENTORY else None
    if isinstance(asset, ModelStep):
        if is_awaited(state, asset):
            return "is to be fitted anew"
        is_told = ledger.reported.get(name) == state.version_of(name)
        return None if is_told else "is not the model in use"
    if isinstance(asset, CohortStep):
        return None if name in state.receipts and name not in state.due else "has new inputs"
    if slide_id is None:
        count = sum(_is_behind(s, name) for s in state.slides.values() if name not in s.errors)
        return f"is out of date for {count} of the slides" if count else None
    if (slide := state.slides.get(slide_id)) and name in slide.errors:
        return f"has since failed: {slide.errors[name]}"
    return "has new inputs or settings" if slide and _is_behind(slide, name) else None


def _is_behind(slide: SlideState, name: str) -> bool:
    now = NOTHING if name in slide.skipped else slide.fingerprints.get(name)
    is_told = name not in slide.due and now == slide.ledger.reported.get(name)
    return name in slide.ledger.receipts and not is_told and not slide.entry.details.is_set_aside


class PlannedStaleness(CachingStaleStatusResolver):
    """Dagster makes one for each request."""

    @cached_property
    def _state(self) -> StudyState | Exception:
        try:
            return resolve_study(Study.open(os.environ["RENAL_STUDY"]))
        except (StudyError, NotReadyError) as error:
            return error

    def _get_stale_causes(self, key: AssetKeyPartitionKey) -> list[StaleCause]:
        if isinstance(self._state, Exception):
            reason: str | None = f"cannot be checked: {self._state}"
        else:
            reason = why_stale(self._state, key.asset_key.to_user_string(), key.partition_key)
        return [StaleCause(key, StaleCauseCategory.DATA, reason)] if reason else []

    def _get_status(self, key: AssetKeyPartitionKey) -> StaleStatus:
        status: StaleStatus = super()._get_status(key=key)
        is_stale = status == StaleStatus.FRESH and self._get_stale_causes(key)
        return StaleStatus.STALE if is_stale else status
