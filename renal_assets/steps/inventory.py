"""What the study holds at one moment: its slides, whose they are, and their annotations."""

import functools
import time
from collections import Counter
from pathlib import Path

from pydantic import BaseModel, Field

from renal_assets.errors import BadInputError, NotReadyError, StudyError
from renal_assets.results.exports import changed_exports
from renal_assets.results.files import read_record, write_record
from renal_assets.results.fingerprints import files_digest, files_signature, fingerprint
from renal_assets.results.store import Store
from renal_assets.steps.mounts import require_mounted
from renal_assets.study.discovery import (
    crop_files,
    find_crop_folders,
    find_files,
    parts_of,
    printable,
    unread_annotations,
    why_unreadable,
)
from renal_assets.study.folder import Study
from renal_assets.study.identifiers import IdMatcher
from renal_assets.study.names import Name, read_names
from renal_assets.study.sheets import unread_tables
from renal_assets.study.slide_list import SlideDetails, read_slide_list
from renal_assets.study.stains import UNSPECIFIED

_SECOND_LOOK_SECONDS = 1.0
_MAX_CLASSES_SHOWN = 10
_READER = 1  # raised when a file would be read differently


class Annotation(BaseModel):
    """An annotation file, with a digest of each structure so that other edits redo nothing."""

    path: str
    signature: str
    classes: dict[str, str]
    structures: dict[str, str] = Field(default_factory=dict)
    unknown: dict[str, int] = Field(default_factory=dict)
    problem: str | None = None
    frame: str | None = None
    reader: int = 0

    @property
    def version(self) -> str:
        return fingerprint(self.structures)


class Crops(BaseModel):
    """A folder of glomeruli that are cut already, with a digest of their names and content."""

    path: str
    signature: str
    digest: str


class Entry(BaseModel):
    """One slide. Paths start at the study's folder. A `waiting` slide is still being copied."""

    path: str
    details: SlideDetails
    signature: str = ""
    waiting: bool = False
    problem: str | None = None
    annotation: Annotation | None = None
    crops: Crops | None = None

    @property
    def is_only_crops(self) -> bool:
        return self.path.startswith("glomeruli/")

    def outlined(self, structure: str) -> str | None:
        """A digest of the structure's outlines, if there are any."""
        return self.annotation.structures.get(structure) if self.annotation else None


class Inventory(BaseModel):
    slides: dict[str, Entry]
    notices: list[str]
    names: dict[str, dict[str, Name]] = Field(default_factory=dict)

    @property
    def stains(self) -> set[str]:
        return {e.details.stain for e in self.slides.values() if not e.details.is_set_aside}

    @property
    def awaiting_rows(self) -> list[str]:
        return [slide_id for slide_id, entry in self.slides.items() if entry.details.awaits_row]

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
        details, notices = read_slide_list(study.root, slides, study.settings)
        names, of_names = read_names(study.root, study.settings)
    except BadInputError as error:
        raise StudyError(str(error)) from error
    notices += [*of_names, *unread_tables(study.root), *unread_annotations(study.root)]
    notices += changed_exports(Store(study.root).root / "outlines")
    matcher = IdMatcher(slides)
    annotations: dict[str | None, list[Path]] = {}
    for name, paths in annotation_files.items():
        annotations.setdefault(matcher.match(name), []).extend(paths)
    notices += [f"{printable(path.name)} annotates no slide." for path in annotations.get(None, [])]
    before = inventory.slides if (inventory := published_inventory(study)) else {}
    for name in before.keys() & details.keys():
        if before[name].details.stain == UNSPECIFIED and not before[name].details.is_set_aside:
            details[name].awaits_row = False  # it has its scores, and keeps them
    crops = find_crop_folders(study.root)
    entries = {
        name: _entry(
            study,
            paths,
            details[name],
            annotations.get(name, []),
            crops.get(name),
            before.get(name),
        )
        for name, paths in slides.items()
    }
    had_slides, has_slides = (
        any(not e.is_only_crops for e in own.values()) for own in (before, entries)
    )
    if had_slides and not has_slides:
        raise StudyError(
            f"There are no slides in {study.root / 'slides'} any more. Mount the share. "
            "If they are gone for good, delete results/inventory.json."
        )
    readable = {name for name, entry in entries.items() if entry.signature}
    doubtful = [study.root / e.path for n, e in before.items() if e.signature and n not in readable]
    require_mounted([path for path in doubtful if not path.exists()])
    notices += _unknown_classes(entries)
    if unlisted := sum(row.awaits_row for row in details.values()):
        notices.append(f"Slides that wait for a row in slides.csv to give their stain: {unlisted}.")
    known = {"", *(entry.signature for entry in before.values())}
    fresh = [entry for entry in entries.values() if entry.signature not in known]
    if fresh and study.settings.ingest.settle_seconds:
        # A file server's clock may be off, so that a growing file looks old.
        time.sleep(_SECOND_LOOK_SECONDS)
        for entry in fresh:
            if not is_unchanged(study, entry):
                entry.waiting, entry.signature = True, ""
    return Inventory(slides=entries, notices=notices, names=names)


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


def crop_paths(study: Study, crops: Crops) -> list[Path]:
    """The files of the crops, provided that they are as the inventory saw them."""
    files = crop_files(study.root / crops.path)
    if files_signature(files) != crops.signature:
        raise NotReadyError("The crops have changed since slide_inventory saw them.")
    return files


def _entry(
    study: Study,
    paths: list[Path],
    details: SlideDetails,
    annotations: list[Path],
    crop_folder: Path | None,
    before: Entry | None,
) -> Entry:
    entry = Entry(path=printable(paths[0].relative_to(study.root).as_posix()), details=details)
    entry.problem = why_unreadable(paths)
    if len(annotations) > 1:
        entry.problem = f"The slide has {len(annotations)} annotation files. Keep one."
    if annotations and not annotations[0].exists():
        entry.problem = "The link to the slide's annotation file leads nowhere."
    if entry.problem or details.is_set_aside:
        return entry
    try:
        parts = parts_of(paths[0])
        crops = crop_files(crop_folder) if crop_folder else []
        stats = [path.stat() for path in (*parts, *annotations, *crops)]
        now, settle = time.time(), study.settings.ingest.settle_seconds
        entry.waiting = any(abs(now - t) < settle for s in stats for t in (s.st_mtime, s.st_ctime))
        if not entry.waiting:
            entry.signature = files_signature(parts)
            if crop_folder and crops:
                entry.crops = _crops(study, crop_folder, crops, before.crops if before else None)
            elif entry.is_only_crops:
                entry.problem = "The folder holds no PNG, JPEG, TIFF or BMP picture."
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
        path=path.relative_to(study.root).as_posix(),
        signature=files_signature([path]),
        classes=dict(study.settings.annotations.classes),
        frame=study.settings.annotations.frame,
        reader=_READER,
    )
    same = ("path", "signature", "classes", "frame", "reader")
    if before and all(getattr(before, name) == getattr(found, name) for name in same):
        return before
    from renal_assets.study.annotations.outlines import read_outlines

    try:
        outlines = read_outlines(path, found.classes)
    except BadInputError as error:
        found.problem = str(error)
    else:
        found.unknown = outlines.unknown
        frame = outlines.frame + (f" {found.frame} {outlines.mpp}" if found.frame else "")
        found.structures = {
            structure: fingerprint(frame, sorted(g.normalize().wkb_hex for g in shapes))
            for structure, shapes in outlines.shapes.items()
        }
    return found


def _crops(study: Study, folder: Path, files: list[Path], before: Crops | None) -> Crops:
    signature = files_signature(files)
    if before and before.signature == signature:
        digest = before.digest
    else:
        digest = fingerprint([(file.stem, files_digest([file])) for file in files])
    return Crops(path=folder.relative_to(study.root).as_posix(), signature=signature, digest=digest)


def _unknown_classes(entries: dict[str, Entry]) -> list[str]:
    counts = Counter[str]()
    for entry in entries.values():
        counts.update(entry.annotation.unknown if entry.annotation else {})
    return [
        f"{count} outlines {f'of class {name!r}' if name else 'with no class'} are not used. "
        f'Under [annotations], set classes."{name}" to "glomerulus", or to "unused".'
        for name, count in counts.most_common(_MAX_CLASSES_SHOWN)
    ]


def _path(study: Study) -> Path:
    return Store(study.root).root / "inventory.json"


@functools.lru_cache(maxsize=1)
def _read(path: Path, _signature: str) -> Inventory | None:
    return read_record(path, Inventory)
