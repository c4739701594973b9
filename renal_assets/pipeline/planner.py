"""Which runs are due. The planner only chooses; Dagster runs, queues, retries and records."""

from dataclasses import dataclass

from renal_assets.errors import StudyError
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.results.ledger import COHORT, read_ledger
from renal_assets.steps.declarations import INVENTORY, ModelStep
from renal_assets.steps.inventory import take_inventory
from renal_assets.steps.state import StudyState
from renal_assets.study.folder import Study


@dataclass(frozen=True)
class Task:
    """One run: some assets, for one slide or for the study."""

    assets: tuple[str, ...]
    slide_id: str | None = None
    refit: bool = False

    def __str__(self) -> str:
        assets = ", ".join(self.assets)
        return assets if self.slide_id is None else f"{self.slide_id}: {assets}"


def plan(state: StudyState, retry_before: float) -> list[Task]:
    """The runs that can start now. More may be due when they are done.

    A slide that kept breaking is tried again if its last try began before `retry_before`.
    """
    steps = steps_of(state.study)
    kinds = dict.fromkeys(kind for stain in state.stains.values() for kind in stain.due)
    # A model that needs nothing of the slides comes first, so that each takes fewer runs.
    models = {step.name for step in steps.models}
    if ready := [kind for kind in kinds if models.issuperset(steps.assets[kind].needs)]:
        return [Task(tuple(ready))]
    tasks, later = [], []
    for slide in state.slides.values():
        retries = [name for name, tries in slide.broken.items() if tries.last_at < retry_before]
        now = [name for name in slide.due if not (slide.awaits_model and name in slide.can_wait)]
        if assets := (*now, *retries):
            tasks.append(Task(assets, slide.slide_id))
        elif slide.due:
            later.append(Task(tuple(slide.due), slide.slide_id))
    if tasks := tasks or ([Task(tuple(kinds))] if kinds else later):
        return tasks
    if (
        ledger := read_ledger(state.store, COHORT)
    ).problem is None and INVENTORY not in ledger.reported:
        return [Task((INVENTORY,))]
    if untold := untold_models(state):
        return [Task(tuple(step.name for step in untold))]
    if state.due and not state.why_tables_wait():
        return [Task(tuple(state.due))]
    return []


def is_awaited(state: StudyState, step: ModelStep) -> bool:
    """Whether some stain's slides wait for this model."""
    return step.name not in state.unused and any(
        slide.status == "pending" and not step.is_lacking_in(slide)
        for name, stain in state.stains.items()
        if not any(step.name in own for own in (stain.models, stain.absent, stain.failures))
        for slide in state.slides_of(name)
    )


def untold_models(state: StudyState) -> list[ModelStep]:
    """Those in use that are not what Dagster shows, as after a setting is taken back."""
    reported = read_ledger(state.store, COHORT).reported
    return [
        step
        for step in steps_of(state.study).models
        if state.models_of_kind(step.name)
        and reported.get(step.name) != state.version_of(step.name)
        and not is_awaited(state, step)
    ]


def settled_study(study: Study) -> StudyState:
    state = resolve_study(study, take_inventory(study), afresh=True)
    if plan(state, retry_before=0) or state.due or state.inventory.waiting:
        raise StudyError("The tables are not up to date. Do `renal run` first.")
    return state
