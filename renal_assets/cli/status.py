"""`renal status`, and the summary after a run."""

import time
from collections import Counter

from renal_assets.cli.findings import show_clinical
from renal_assets.cli.terminal import say, say_some, show_table
from renal_assets.methods.common.notices import model_notices
from renal_assets.methods.scores.slides_and_models import slide_rows
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.planner import plan
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.steps.inventory import take_inventory
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.study.folder import Study


def show_status(study: Study) -> None:
    state = resolve_study(study, take_inventory(study), afresh=True)
    columns = ["slide_id", "patient_id", "stain", "status", "n_tiles"]
    show_table(
        [*columns, "why"],
        (
            [*map(row.get, columns), _why(state.slides[row["slide_id"]]) or row["flags"]]
            for row in slide_rows(steps_of(state.study), state)
        ),
    )
    summarize(state, list_slides=False)
    tasks = plan(state, retry_before=time.time())
    say("A run would start with:" if tasks else "A run would do nothing.")
    say_some([f"  {task}" for task in tasks])


def summarize(state: StudyState, list_slides: bool = True) -> None:
    if state.study.is_synthetic:
        say("This study is synthetic: its slides and patients are generated.", "bold")
    counts = Counter(slide.status for slide in state.slides.values())
    say("Slides: " + ", ".join(f"{count} {status}" for status, count in counts.most_common()) + ".")
    if list_slides:
        rows = slide_rows(steps_of(state.study), state)
        for status, style in (("failed", "red"), ("pending", "yellow")):
            slides = [slide for slide in state.slides.values() if slide.status == status]
            say_some([f"{status}: {slide.slide_id}: {_why(slide)}" for slide in slides], style)
        say_some([f"flagged: {r['slide_id']}: {r['flags']}" for r in rows if r["flags"]], "yellow")
    say_some(state.inventory.notices, "yellow")
    for notice in filter(
        None, [*model_notices(steps_of(state.study), state), state.why_tables_wait()]
    ):
        say(notice, "yellow")
    show_clinical(state, list_variables=not list_slides)


def _why(slide: SlideState) -> str | None:
    if slide.status == "excluded":
        return "Excluded in slides.csv."
    if slide.status != "pending":
        return slide.error
    if slide.entry.waiting:
        return "Still being copied. Run again when it has arrived."
    if slide.due:
        return f"Needs {', '.join(slide.due)}."
    return "Waits for its stain's models, which are fitted when every slide is ready."
