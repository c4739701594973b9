"""Freeze an analysis, and later find what differs from it."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from renal_assets.errors import StudyError
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.differences import cell_differences, differences, table_differences
from renal_assets.pipeline.planner import settled_study
from renal_assets.results.files import appearing_whole
from renal_assets.results.fingerprints import file_digest
from renal_assets.results.history import History
from renal_assets.results.locks import MANIFEST, Lock, LockShelf
from renal_assets.results.models import utc_now
from renal_assets.results.software import versions
from renal_assets.results.store import Store
from renal_assets.steps.state import StudyState
from renal_assets.study.clinical.headers import PATIENT_HEADERS
from renal_assets.study.folder import Study
from renal_assets.study.sheets import find_sheet

_KEPT = ("patient_scores", "analysis_cohort", "clinical_associations", "outcome_predictions")
_SHEETS = ("clinical", "labs", "names")


@dataclass(frozen=True)
class Verification:
    """How today's study differs from a lock. Other versions of the software alone fail nothing."""

    locked_at: str
    inputs: list[str]
    results: list[str]
    software: list[str]

    @property
    def passed(self) -> bool:
        return not (self.inputs or self.results)


def require_free(study: Study, name: str) -> Path:
    if (folder := LockShelf(study.root).folder(name)).exists():
        raise StudyError(f"The lock {name} exists, and is never changed. Give this one a new name.")
    return folder


def lock_analysis(study: Study, name: str) -> Lock:
    """Of a study that is up to date. The folder appears whole, or not at all."""
    with Store(study.root).lock("run"):
        folder, state = require_free(study, name), settled_study(study)
        lock = _describe(state, name)
        with appearing_whole(folder) as draft:
            for part in ("inputs", "tables"):
                (draft / part).mkdir()
            for path in (study.root / "study.toml", *(find_sheet(study.root, s) for s in _SHEETS)):
                if path and path.exists():
                    shutil.copyfile(path, draft / "inputs" / path.name)
            for step in _KEPT:
                for path in state.result(step).glob("*.parquet"):
                    shutil.copyfile(path, draft / "tables" / path.name)
            lock.files = _digests(draft)
            (draft / MANIFEST).write_text(lock.model_dump_json(indent=1), encoding="utf-8")
            if settled_study(study).fingerprints != state.fingerprints:
                raise StudyError("The study changed while it was being locked. Lock it again.")
    return lock


def verify_analysis(study: Study, name: str) -> Verification:
    """Of a study that is up to date. The statistics are computed anew, whatever is published."""
    shelf = LockShelf(study.root)
    folder, lock = shelf.folder(name), shelf.lock(name)
    if changed := list(differences("The lock's file", lock.files, _digests(folder), shown=False)):
        raise StudyError(f"{changed[0]} Restore locks/{name} from a backup.")
    with Store(study.root).lock("run"):
        today = _describe(state := settled_study(study), name)
        inputs = [
            *_sheet_differences(folder / "inputs", study),
            *differences("The setting", lock.plan, {k: today.plan.get(k) for k in lock.plan}),
            *differences("The model", lock.models, today.models),
            *differences("The slide", lock.slides, today.slides),
        ]
        results = [
            line
            for table, rows in _recomputed(state)
            if (path := folder / "tables" / f"{table}.parquet").exists()
            for line in table_differences(table, pq.read_table(path), rows)
        ]
    software = list(differences("The version of", lock.software, today.software))
    return Verification(lock.locked_at, inputs, results, software)


def _describe(state: StudyState, name: str) -> Lock:
    settings, flat = state.study.settings, dict[str, Any]()
    for section, own in settings.model_dump(
        mode="json", exclude={"ingest", "compute", "report"}
    ).items():
        flat |= (
            {f"{section}.{k}": v for k, v in own.items()}
            if isinstance(own, dict)
            else {section: own}
        )
    slides = {
        slide_id: slide.entry.details.model_dump(exclude={"awaits_row"})
        | {
            "content": slide.digest if not slide.entry.details.is_set_aside else None,
            "outlines": slide.entry.annotation and slide.entry.annotation.version,
            "crops": slide.entry.crops and slide.entry.crops.digest,
        }
        for slide_id, slide in state.slides.items()
    }
    return Lock(
        name=name,
        locked_at=utc_now(),
        plan=flat,
        declared=settings.statistics.model_dump(exclude_defaults=True),
        loaded=sorted(History(state.study.root).analyses().loaded),
        models={
            f"{stain} {kind}": model_id
            for stain, own in state.stains.items()
            for kind, model_id in own.model_ids().items()
        },
        slides=slides,
        software=versions(),
    )


def _digests(folder: Path) -> dict[str, str]:
    paths = sorted(path for path in folder.glob("*/[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in paths}


def _sheet_differences(copies: Path, study: Study) -> Iterator[str]:
    clinical = study.settings.clinical
    named = {
        "clinical": clinical.columns.get("patient_id"),
        "labs": clinical.lab_columns.get("patient_id"),
    }
    for stem in _SHEETS:
        ids = ["model_id"] if stem == "names" else [*filter(None, [named[stem]]), *PATIENT_HEADERS]
        yield from cell_differences(
            find_sheet(copies, stem), find_sheet(study.root, stem), ids, study.settings
        )


def _recomputed(state: StudyState) -> Iterator[tuple[str, pa.Table]]:
    for step in (step for step in steps_of(state.study).cohort if step.name in _KEPT):
        with state.store.draft() as folder:
            step.run(state, folder)
            yield from ((table.name, table.read(folder)) for table in step.tables)
