"""Which runs are due. The planner only chooses; Dagster runs, queues, retries and records."""

from dataclasses import dataclass

from renal_assets.pipeline.catalog import MODEL_STEPS
from renal_assets.steps.state import StudyState

_MODELS = {step.name for step in MODEL_STEPS}
_BEFORE_SLIDES = {step.name for step in MODEL_STEPS if _MODELS.issuperset(step.needs)}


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
    kinds = dict.fromkeys(kind for stain in state.stains.values() for kind in stain.due)
    # A model that needs nothing of the slides comes first, so that each takes fewer runs.
    if ready := [kind for kind in kinds if kind in _BEFORE_SLIDES]:
        return [Task((kind,)) for kind in ready]
    tasks = []
    for slide in state.slides.values():
        retries = [name for name, tries in slide.broken.items() if tries.last_at < retry_before]
        if assets := (*slide.due, *retries):
            tasks.append(Task(assets, slide.slide_id))
    if tasks:
        return tasks
    if kinds:
        return [Task((kind,)) for kind in kinds]
    if state.due and not state.why_tables_are_held():
        return [Task(tuple(state.due))]
    return []
