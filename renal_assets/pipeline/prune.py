"""Delete the results that are no longer in use."""

from renal_assets.errors import StudyError
from renal_assets.pipeline.planner import plan
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.results.store import Store
from renal_assets.steps.inventory import take_inventory
from renal_assets.study.folder import Study


def prune(study: Study) -> tuple[int, int]:
    """Delete results that today's slides and settings do not use. Gives how many, and bytes."""
    store = Store(study.root)
    with store.lock("run"), store.lock("cohort"):
        state = resolve_study(study, take_inventory(study), afresh=True)
        if plan(state, retry_before=0) or state.inventory.waiting or state.why_tables_wait():
            raise StudyError("Work is unfinished, so nothing was deleted. Do `renal run` first.")
        keep = set(state.fingerprints.items())
        for slide in state.slides.values():
            keep.update(slide.fingerprints.items())
        for stain in state.stains.values():
            keep.update(stain.refusals.items())
        for models in state.sets.stains.values():
            keep.update((card.kind, card.model_id) for card in models.cards.values())
        return store.prune(keep)
