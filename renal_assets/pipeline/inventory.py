"""What the study holds at one moment: its slides, whose they are, and their annotations."""

import functools
import time
from pathlib import Path

from pydantic import BaseModel

from renal_assets.errors import BadInputError, NotReadyError, StudyError
from renal_assets.results.files import read_record, write_record
from renal_assets.results.fingerprints import bytes_digest, files_signature
from renal_assets.results.store import Store
from renal_assets.study.discovery import find_files, parts_of, why_unreadable
from renal_assets.study.folder import Study
from renal_assets.study.identifiers import IdMatcher
from renal_assets.study.slide_list import SlideDetails, read_slide_list

_SECOND_LOOK_SECONDS = 1.0


class Annotation(BaseModel):
    """An annotation file, with a digest of each region so that other edits redo nothing."""

    path: str
    signature: str
    cortex: str | None = None
    ignore: str | None = None
    problem: str | None = None


class Entry(BaseModel):
    """One slide. Paths start at the study's folder. A `waiting` slide is still being copied."""

    path: str
    details: SlideDetails
    signature: str = ""
    waiting: bool = False
    problem: str | None = None
    annotation: Annotation | None = None


class Inventory(BaseModel):
    slides: dict[str, Entry]
    notices: list[str]

    @property
    def waiting(self) -> list[str]:
        return [slide_id for slide_id, entry in self.slides.items() if entry.waiting]


def published_inventory(study: Study) -> Inventory | None:
    path = _path(study)
    return _read(path, files_signature([path])) if path.exists() else None


def publish_inventory(study: Study, inventory: Inventory) -> None:
    write_record(_path(study), inventory)


def take_inventory(study: Study) -> Inventory:
    """Look at the study's folder. Writes nothing, and opens only annotations that changed."""
    slides, annotation_files = find_files(study.root)
    try:
        details, notices = read_slide_list(study.root, slides, study.settings.date_order)
    except BadInputError as error:
        raise StudyError(str(error)) from error
    matcher = IdMatcher(slides)
    annotations: dict[str | None, list[Path]] = {}
    for name, paths in annotation_files.items():
        annotations.setdefault(matcher.match(name), []).extend(paths)
    notices += [f"{path.name} annotates no slide." for path in annotations.get(None, [])]
    before = inventory.slides if (inventory := published_inventory(study)) else {}
    entries = {
        name: _entry(study, paths, details[name], annotations.get(name, []), before.get(name))
        for name, paths in slides.items()
    }
    known = {"", *(entry.signature for entry in before.values())}
    fresh = [entry for entry in entries.values() if entry.signature not in known]
    if fresh and study.settings.ingest.settle_seconds:
        # A file server's clock may be off, so that a growing file looks old.
        time.sleep(_SECOND_LOOK_SECONDS)
        for entry in fresh:
            if not is_unchanged(study, entry):
                entry.waiting, entry.signature = True, ""
    return Inventory(slides=entries, notices=notices)


def is_unchanged(study: Study, entry: Entry) -> bool:
    """Whether the slide's files are as they were when `entry` was made."""
    try:
        return files_signature(parts_of(study.root / entry.path)) == entry.signature
    except FileNotFoundError:
        return False


def annotation_path(study: Study, entry: Entry) -> Path | None:
    """The slide's annotation file, provided that it is as the inventory saw it."""
    if entry.annotation is None:
        return None
    path = study.root / entry.annotation.path
    if not path.exists() or files_signature([path]) != entry.annotation.signature:
        raise NotReadyError("The annotation file has changed since slide_inventory saw it.")
    return path


def _entry(
    study: Study,
    paths: list[Path],
    details: SlideDetails,
    annotations: list[Path],
    before: Entry | None,
) -> Entry:
    entry = Entry(path=paths[0].relative_to(study.root).as_posix(), details=details)
    entry.problem = why_unreadable(paths)
    if len(annotations) > 1:
        entry.problem = f"The slide has {len(annotations)} annotation files. Keep one."
    if annotations and not annotations[0].exists():
        entry.problem = "The link to the slide's annotation file leads nowhere."
    if entry.problem or details.exclude:
        return entry
    try:
        parts = parts_of(paths[0])
        stats = [path.stat() for path in (*parts, *annotations)]
        now, settle = time.time(), study.settings.ingest.settle_seconds
        entry.waiting = any(abs(now - t) < settle for s in stats for t in (s.st_mtime, s.st_ctime))
        if not entry.waiting:
            entry.signature = files_signature(parts)
            if annotations:
                entry.annotation = _annotation(
                    study, annotations[0], before.annotation if before else None
                )
                entry.problem = entry.annotation.problem
    except FileNotFoundError:
        entry.problem = "A file of this slide has gone, or is a link that leads nowhere."
    return entry


def _annotation(study: Study, path: Path, before: Annotation | None) -> Annotation:
    found = Annotation(
        path=path.relative_to(study.root).as_posix(), signature=files_signature([path])
    )
    if before and (before.path, before.signature) == (found.path, found.signature):
        return before
    from renal_assets.study.annotations import read_regions

    try:
        regions = read_regions(path)
    except BadInputError as error:
        found.problem = str(error)
    else:
        found.cortex, found.ignore = (
            None if area is None else bytes_digest(area.normalize().wkb)
            for area in (regions.cortex, regions.ignore)
        )
    return found


def _path(study: Study) -> Path:
    return Store(study.root).root / "inventory.json"


@functools.lru_cache(maxsize=1)
def _read(path: Path, _signature: str) -> Inventory | None:
    return read_record(path, Inventory)
