"""A method, and the steps of a catalog of methods in an order in which they can run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from renal_assets.errors import StudyError
from renal_assets.report.descriptions import Description
from renal_assets.results.models import ModelSets
from renal_assets.steps.checks import Check
from renal_assets.steps.declarations import Asset, CohortStep, ModelStep, SlideStep, Step
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.study.folder import Study


@dataclass(frozen=True, kw_only=True)
class Method:
    """All that one folder of methods/ adds. If it gives scores, `methods` can switch it off.

    Attributes:
        gathering: Each makes a step that reads whatever the catalog's plain steps give.
        notices: What the user should be told of a stain.
    """

    name: str
    steps: tuple[Step, ...] = ()
    gathering: tuple[Callable[["StepList"], Step], ...] = ()
    checks: tuple[Check[SlideState], ...] = ()
    description: Description | None = None
    notices: Callable[[StudyState, str], Iterable[str]] = lambda _state, _stain: ()


class StepList:
    """A method's steps for slides and stains must follow those that they need."""

    def __init__(self, methods: Sequence[Method]) -> None:
        self.methods = methods
        self._index([step for method in methods for step in method.steps])
        self._index([*self.all, *(make(self) for m in methods for make in m.gathering)])

    def _index(self, steps: list[Step]) -> None:
        self.all = steps
        self.stain = [step for step in steps if not isinstance(step, CohortStep)]
        self.slide = [step for step in steps if isinstance(step, SlideStep)]
        self.models = [step for step in steps if isinstance(step, ModelStep)]
        self.slide_assets = [asset for step in self.slide for asset in step.assets]
        self.scorings = {a.name: a.scoring for a in self.slide_assets if a.scoring}
        self.scoring_methods = list(dict.fromkeys(own.method for own in self.scorings.values()))
        self.assets = {asset.name: asset for step in steps for asset in _assets_of(step)}
        ordered = [self.assets[name] for name in self.upstream(self.assets)]
        self.cohort = [self._present(step) for step in ordered if isinstance(step, CohortStep)]

    def _present(self, step: CohortStep) -> CohortStep:
        needs = tuple(n for n in step.needs if n in self.assets or n not in step.optional)
        return replace(step, needs=needs)

    def upstream(self, names: Iterable[str]) -> list[str]:
        """These assets and all that they are made from, each after its needs."""
        found: dict[str, None] = {}

        def visit(name: str) -> None:
            if name not in found and name in self.assets:
                for need in self.assets[name].needs:
                    visit(need)
                found[name] = None

        for name in names:
            visit(name)
        return list(found)

    def chosen(self, study: Study, sets: ModelSets) -> list[str]:
        """The scoring methods that study.toml names, or else those that the study began with."""
        return study.settings.methods or sets.methods or self.scoring_methods

    def unused(self, study: Study, sets: ModelSets) -> set[str]:
        """The assets that only methods which are switched off need."""
        chosen, known = self.chosen(study, sets), self.scoring_methods
        if unknown := sorted(set(study.settings.methods or ()) - set(known)):
            raise StudyError(f"study.toml: methods has no {unknown[0]}, only {', '.join(known)}.")
        needed = self.upstream(name for name, own in self.scorings.items() if own.method in chosen)
        for scoring in (self.scorings[name] for name in needed if name in self.scorings):
            if scoring.method not in chosen:
                raise StudyError(f'study.toml: add "{scoring.method}" to methods. Others need it.')
        off = (s for m in self.methods if m.name in known and m.name not in chosen for s in m.steps)
        return {asset.name for step in off for asset in _assets_of(step)} - set(needed)


def _assets_of(step: Step) -> tuple[Asset, ...]:
    return step.assets if isinstance(step, SlideStep) else (step,)
