"""One slide of the inventory, with its annotations, crops and review."""

import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from renal_assets.errors import BadInputError
from renal_assets.results.fingerprints import (
    file_digest,
    files_digest,
    files_signature,
    fingerprint,
)
from renal_assets.study.discovery import crop_files, parts_of, printable, why_unreadable
from renal_assets.study.folder import Study
from renal_assets.study.review import ReviewFolder, ReviewNote
from renal_assets.study.slide_list import SlideDetails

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
    review: ReviewNote | None = None

    @property
    def version(self) -> str:
        return fingerprint(self.structures)


class Crops(BaseModel):
    """A folder of glomeruli that are cut already, with a digest of their names and content."""

    path: str
    signature: str
    digest: str


class Entry(BaseModel):
    """One slide. Paths start at the study's folder. A `waiting` slide is still being copied.

    `review_version` changes with what was decided of the slide in the report.
    """

    path: str
    details: SlideDetails
    signature: str = ""
    waiting: bool = False
    problem: str | None = None
    annotation: Annotation | None = None
    crops: Crops | None = None
    review_version: str | None = None
    exclusion: str | None = None

    @property
    def is_only_crops(self) -> bool:
        return self.path.startswith("glomeruli/")

    @property
    def review(self) -> ReviewNote | None:
        return self.annotation.review if self.annotation else None

    def outlined(self, structure: str) -> str | None:
        """A digest of the structure's outlines, if there are any."""
        return self.annotation.structures.get(structure) if self.annotation else None


def entry_of(
    study: Study,
    paths: list[Path],
    details: SlideDetails,
    annotations: list[Path],
    crop_folder: Path | None,
    before: Entry | None,
    review: Sequence[Path | None],
) -> Entry:
    """`review` are its outlines and its exclusion from the report, where it has them."""
    entry = Entry(path=printable(paths[0].relative_to(study.root).as_posix()), details=details)
    entry.problem, entry.review_version = why_unreadable(paths), review_version(review)
    if review[1]:
        details.exclude, entry.exclusion = True, review[1].read_text("utf-8", "replace").strip()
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
            if path := review[0] or next(iter(annotations), None):
                entry.annotation = _annotation(study, path, before.annotation if before else None)
                entry.problem = entry.annotation.problem
    except FileNotFoundError:
        entry.problem = "A file of this slide has gone, or is a link that leads nowhere."
    return entry


def review_version(files: Sequence[Path | None]) -> str | None:
    digests = [file_digest(path) if path and path.exists() else None for path in files]
    return fingerprint(digests) if any(digests) else None


def _annotation(study: Study, path: Path, before: Annotation | None) -> Annotation:
    is_ours, settings = path.parent == ReviewFolder(study.root).root, study.settings.annotations
    found = Annotation(
        path=path.relative_to(study.root).as_posix(),
        signature=files_signature([path]),
        classes={} if is_ours else dict(settings.classes),
        frame="scanned area" if is_ours else settings.frame,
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
        found.unknown, found.review = outlines.unknown, outlines.review
        frame = outlines.frame + (
            f" {found.frame} {outlines.mpp}" if found.frame and not is_ours else ""
        )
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
