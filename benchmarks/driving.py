"""What the benchmarks share: making a study, materializing some of it, and timing commands."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from renal_assets.defs.launcher import Launcher
from renal_assets.pipeline.catalog import step_list
from renal_assets.pipeline.planner import Task
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.results.models import ModelShelf
from renal_assets.results.query import query
from renal_assets.results.store import Store
from renal_assets.steps.declarations import INVENTORY
from renal_assets.steps.state import StudyState
from renal_assets.study.folder import Study

RENAL = Path(sys.executable).with_name("renal")


def table(root: Path, sql: str) -> pd.DataFrame:
    columns, rows = query(root, sql)
    return pd.DataFrame(rows, columns=columns)


def writable_copy(source: Path, target: Path) -> Path:
    if not target.exists():
        shutil.copytree(source, target, copy_function=shutil.copyfile)
        for folder in (target, *(path for path in target.rglob("*") if path.is_dir())):
            folder.chmod(0o755)
    return target


def configure(root: Path, *lines: str) -> None:
    (root / "study.toml").write_text("\n".join(["ingest.settle_seconds = 0", *lines, ""]))


def study_of(root: Path, slides: Collection[Path], *settings: str) -> Path:
    """A new study of links to `slides`."""
    shutil.rmtree(root, ignore_errors=True)
    (root / "slides").mkdir(parents=True)
    for slide in slides:
        (root / "slides" / slide.name).symlink_to(slide.resolve())
    configure(root, *settings)
    return root


def upstream_of(asset: str) -> set[str]:
    return set(step_list().upstream([asset]))


def materialize(
    root: Path, assets: Collection[str], timer: list[float] | None = None
) -> StudyState:
    """Run what is due of `assets` through Dagster, and add the seconds that took to `timer`."""
    study = Study.open(root)
    launcher, tasks = Launcher(study), [Task((INVENTORY,))]
    start = time.perf_counter()
    while tasks:
        for task in tasks:
            launcher.launch(task)
        state = resolve_study(study)
        models = [Task((kind,)) for stain in state.stains.values() for kind in stain.due]
        slides = [Task(tuple(slide.due), name) for name, slide in state.slides.items()]
        for due in (models, slides):
            wanted = [Task(tuple(a for a in t.assets if a in assets), t.slide_id) for t in due]
            if tasks := [task for task in wanted if task.assets]:
                break
    if timer is not None:
        timer.append(time.perf_counter() - start)
    launcher.close()
    return state


def hold_models(state: StudyState) -> None:
    """Freeze the study's models, however few slides they were fitted on."""
    with ModelShelf(state.study.root).editing() as sets:
        for name, stain in state.stains.items():
            sets.of(name).pinned = stain.model_ids()


def timed(
    *arguments: object, renal: Path = RENAL, until: Callable[[], bool] | None = None
) -> float:
    """The seconds until the command ends, or `until` holds. Prints them with the peak memory of
    all its processes together, in which the pages that they share count once."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    process = psutil.Popen([renal, *map(str, arguments)], stdout=quiet, stderr=quiet)
    peak = 0
    while process.poll() is None and not (until and until()):
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(one.memory_full_info().pss for one in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.2 if until else 0.5)
    seconds, failed = time.perf_counter() - start, " FAILED" * bool(process.poll())
    if process.poll() is None:
        process.kill()
        process.wait()
    print(f"  renal {arguments[0]}: {seconds:.1f} s, {peak / 1e9:.2f} GB{failed}", flush=True)
    return seconds


def scored(root: Path, slide: str) -> Callable[[], bool]:
    database = Store(root).database
    before, sql = database.stat().st_mtime_ns, f"FROM scores WHERE biopsy_id = '{slide}'"
    return lambda: database.stat().st_mtime_ns != before and len(table(root, sql)) > 0


def peer(name: str, python: str, *arguments: object) -> float:
    script = Path(__file__).with_name(f"{name}_peer.py")
    done = subprocess.run([python, script, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    tiles, seconds = json.loads(done.stdout.splitlines()[-1])
    print(f"  {name}, batch {arguments[2]}: {tiles} tiles, {tiles / seconds:.1f}/s", flush=True)
    return tiles / seconds
