"""Bring a study up to date: ask the planner, launch what it says, and ask again."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from renal_assets.defs.workers import SLOW_IMPORTS, launch, warm_up
from renal_assets.errors import NotReadyError, StudyError
from renal_assets.pipeline.audit import audit
from renal_assets.pipeline.planner import Task, plan
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.results.ledger import COHORT, read_ledger
from renal_assets.steps.declarations import INVENTORY
from renal_assets.steps.inventory import published_inventory, take_inventory
from renal_assets.steps.state import StudyState
from renal_assets.study.folder import Study

_MAX_REPEATS, _MAX_TOLD = 5, 20


@dataclass(frozen=True)
class Progress:
    """How far a round of runs has come. With no `total`, it is a message that should stand."""

    text: str
    done: int = 0
    total: int = 0
    detail: str = ""


Tell = Callable[[Progress], object]


def run_until_done(study: Study, tell: Tell, train: str | None = None) -> tuple[StudyState, int]:
    """Gives the last state, and how many runs it took.

    The model `train` is trained as soon as the slides are scanned.
    """
    started, setback, told = time.time(), None, set[str]()
    rounds, patience = Counter[tuple[Task, ...]](), 2 * study.settings.ingest.settle_seconds
    while True:
        study = study.reopened()
        inventory = take_inventory(study, meanwhile=warm_up)
        if inventory.waiting and patience > 0:
            tell(Progress(f"Waiting for {len(inventory.waiting)} new files to settle."))
            warm_up(*SLOW_IMPORTS)
            while inventory.waiting and patience > 0:
                time.sleep(0.5)
                patience -= 0.5
                inventory = take_inventory(study)
        state = resolve_study(study, inventory, afresh=not rounds)
        if not rounds and (damaged := audit(state)):
            tell(Progress(f"{damaged} results were damaged, and are rebuilt."))
            state = resolve_study(study, inventory)
        tasks = plan(state, retry_before=started)
        is_told = state.store.dagster_home.exists() and not read_ledger(state.store, COHORT).problem
        if inventory != published_inventory(study) or not is_told:
            tasks = [Task((INVENTORY,))]
        elif train:
            unscanned = [name for name, slide in state.slides.items() if "slide_scan" in slide.due]
            tasks = [Task(("slide_scan",), name) for name in unscanned]
            if not tasks:
                tasks, train = [Task((train,), refit=True)], None
        elif not tasks:
            return state, sum(len(done) * times for done, times in rounds.items())
        elif rounds[tuple(tasks)] >= _MAX_REPEATS:
            raise StudyError(f"{tasks[0]} does not finish. {setback or '`renal ui` shows why.'}")
        failed = {name: s.error for name, s in state.slides.items() if s.status == "failed"}
        # At once, since the other methods may go on for hours.
        for name in [name for name in failed if rounds and name not in told][:_MAX_TOLD]:
            tell(Progress(f"failed: {name}: {failed[name]}"))
        told = set(failed)
        rounds[tuple(tasks)] += 1
        state.store.require_room()
        if (setback := _run_round(study, tasks, started, tell)) and tasks[0].refit:
            raise StudyError(str(setback))


def _run_round(study: Study, tasks: list[Task], since: float, tell: Tell) -> NotReadyError | None:
    """Gives the last setback, after which the plan is out of date."""
    text = ", ".join(dict.fromkeys(asset for task in tasks for asset in task.assets))
    if tasks[0].slide_id:
        text = f"{len(tasks)} slides: {text}" if len(tasks) > 1 else str(tasks[0])
    tell(progress := Progress(text, 0, len(tasks)))
    last = None
    with closing(launch(study, tasks, since)) as events:
        for event in events:
            if not isinstance(event, logging.LogRecord):
                last, progress = event or last, replace(progress, done=progress.done + 1)
                tell(progress)
            elif event.levelno > logging.INFO:
                tell(Progress(event.getMessage()))
            else:
                tell(replace(progress, detail=event.getMessage()))
    return last
