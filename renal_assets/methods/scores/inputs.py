"""What the scores are pooled from, which the planner reads too."""

from renal_assets.methods.common.cluster_names import names_in_use
from renal_assets.steps.declarations import REFERENCE_COHORT
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.steps.step_list import StepList

Key = tuple[str, str, str, str]
"""Patient, biopsy, stain and asset."""


def biopsies(steps: StepList, state: StudyState) -> dict[Key, tuple[list[SlideState], list[str]]]:
    """The slides to pool, and the features that are withheld from them."""
    found: dict[Key, list[SlideState]] = {}
    disputed = state.disputed()
    for slide in (slide for name, slide in state.slides.items() if name not in disputed):
        row = slide.entry.details
        for name in steps.scorings.keys() & slide.receipts.keys():
            found.setdefault((row.patient_id or "", row.biopsy_id, row.stain, name), []).append(
                slide
            )
    rules = {name: own.withheld(state) for name, own in steps.scorings.items() if own.withheld}
    return {
        key: (slides, rules[key[3]](slides) if key[3] in rules else [])
        for key, slides in sorted(found.items())
    }


def pooled_inputs(steps: StepList, state: StudyState) -> object:
    results = [
        (key, [slide.fingerprints[key[3]] for slide in slides], withheld)
        for key, (slides, withheld) in biopsies(steps, state).items()
    ]
    names = {
        stain: {
            model_id: {feature: name.model_dump() for feature, name in own.items()}
            for model_id, own in names_in_use(state, stain).items()
        }
        for stain in state.stains
    }
    return results, names, [own.pinned.get(REFERENCE_COHORT) for own in state.sets.stains.values()]
