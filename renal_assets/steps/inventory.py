"""What the study holds at one moment: its slides, whose they are, and their annotations."""

import functools
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, Field

from renal_assets.errors import BadInputError, NotReadyError, StudyError
from renal_assets.results.exports import changed_exports
from renal_assets.results.files import read_record, write_record
from renal_assets.results.fingerprints import (
    file_digest,
    files_signature,
)
from renal_assets.results.store import Store
from renal_assets.steps.entries import Crops, Entry, entry_of
from renal_assets.steps.mounts import require_mounted
from renal_assets.study.discovery import (
    crop_files,
    find_crop_folders,
    find_files,
    parts_of,
    printable,
    unread_annotations,
)
from renal_assets.study.folder import Study
from renal_assets.study.identifiers import IdMatcher
from renal_assets.study.names import Name, read_names
from renal_assets.study.review import ReviewFolder
from renal_assets.study.sheets import unread_tables
from renal_assets.study.slide_list import read_slide_list
from renal_assets.study.stains import UNSPECIFIED

_SECOND_LOOK_SECONDS = 1.0
_MAX_CLASSES_SHOWN = 10


class Inventory(BaseModel):
    slides: dict[str, Entry]
    notices: list[str]
    names: dict[str, dict[str, Name]] = Field(default_factory=dict)
    last_edit: float = 0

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


def take_inventory(study: Study, meanwhile: Callable[[], object] = lambda: None) -> Inventory:
    """Look at the study's folder. Writes nothing, and opens only annotations that changed.

    A new slide is looked at twice, and `meanwhile` is called between the two looks.
    """
    last_edit, edited = (review := ReviewFolder(study.root)).last_change(), review.files()
    slides, annotation_files = find_files(study.root)
    try:
        details, notices = read_slide_list(study.root, slides, study.settings)
        names, of_names = read_names(study.root, study.settings)
        of_names += review.with_names(names)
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
        name: entry_of(
            study,
            paths,
            details[name],
            annotations.get(name, []),
            crops.get(name),
            before.get(name),
            [
                path if path in edited else None
                for path in (review.outlines(name), review.exclusion(name))
            ],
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
    for name, entry in entries.items():
        own = annotations.get(name, [])
        if entry.review and own and own[0].exists() and file_digest(own[0]) != entry.review.base:
            notices.append(
                f"{printable(own[0].name)} has changed since the slide was edited in the report, "
                "whose "
                f"outlines stand. To use it instead, delete review/{name}.geojson."
            )
    if unlisted := sum(row.awaits_row for row in details.values()):
        notices.append(f"Slides that wait for a row in slides.csv to give their stain: {unlisted}.")
    known = {"", *(entry.signature for entry in before.values())}
    fresh = [entry for entry in entries.values() if entry.signature not in known]
    if fresh and study.settings.ingest.settle_seconds:
        # A file server's clock may be off, so that a growing file looks old.
        due = time.monotonic() + _SECOND_LOOK_SECONDS
        meanwhile()
        time.sleep(max(0, due - time.monotonic()))
        for entry in fresh:
            if not is_unchanged(study, entry):
                entry.waiting, entry.signature = True, ""
    return Inventory(slides=entries, notices=notices, names=names, last_edit=last_edit)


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
