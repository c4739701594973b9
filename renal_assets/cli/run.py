"""`renal run`: ask the planner, launch what it says, and ask again."""

import time
from collections import Counter
from contextlib import ExitStack

from renal_assets.cli.status import summarize
from renal_assets.cli.terminal import say, say_some
from renal_assets.errors import StudyError
from renal_assets.pipeline.audit import audit
from renal_assets.pipeline.planner import Task, plan
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.results.files import is_locked
from renal_assets.results.store import Store
from renal_assets.steps.declarations import INVENTORY
from renal_assets.steps.inventory import published_inventory, take_inventory
from renal_assets.steps.state import StudyState
from renal_assets.study.folder import Study

_MAX_REPEATS = 5


def run_study(study: Study, train: str | None = None) -> int:
    """Materialize what is due, print a summary, and give the exit code.

    The model `train` is taught as soon as the slides are scanned.
    """
    started = time.time()
    lock = Store(study.root).lock("run")
    if is_locked(lock):
        say("Waiting for another run of this study to end.", stderr=True)
    with lock, ExitStack() as stack:
        state, runs = _run_until_done(study, started, stack, train)
    say(f"{runs} runs in {time.time() - started:.0f} s." if runs else "Nothing to do.")
    summarize(state)
    if (report := state.store.root / "report" / "index.html").exists():
        say(f"Report: {report.as_uri()}")
    failed = any(slide.status == "failed" for slide in state.slides.values())
    return 1 if failed else 0


def _run_until_done(
    study: Study, started: float, stack: ExitStack, train: str | None
) -> tuple[StudyState, int]:
    launcher, setback = None, None
    rounds: Counter[tuple[Task, ...]] = Counter()
    told: set[str] = set()
    patience = 2 * study.settings.ingest.settle_seconds
    while True:
        study = study.reopened()
        inventory = take_inventory(study)
        if inventory.waiting and patience > 0:
            say(f"Waiting for {len(inventory.waiting)} new files to settle.", stderr=True)
            while inventory.waiting and patience > 0:
                time.sleep(0.5)
                patience -= 0.5
                inventory = take_inventory(study)
        state = resolve_study(study, inventory, afresh=not rounds)
        if not rounds and (damaged := audit(state)):
            say(f"{damaged} results were damaged, and are rebuilt.", "yellow", stderr=True)
            state = resolve_study(study, inventory)
        tasks = plan(state, retry_before=started)
        if inventory != published_inventory(study):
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
        if rounds:  # at once, since the other methods may go on for hours
            news = [f"failed: {name}: {why}" for name, why in failed.items() if name not in told]
            say_some(news, "red", stderr=True)
        told = set(failed)
        rounds[tuple(tasks)] += 1
        state.store.require_room()
        if launcher is None:
            from renal_assets.cli.launching import Rounds  # slow, and idle runs need none

            launcher = Rounds(study)
            stack.callback(launcher.close)
        setback = launcher.launch(state, tasks)
