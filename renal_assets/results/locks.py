"""A study's locks/ folder: its frozen analyses."""

import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from renal_assets.errors import StudyError
from renal_assets.results.files import read_irreplaceable

MANIFEST = "lock.json"
_NAME = re.compile(r"\w[\w .-]{0,62}(?<![ .])")


class Lock(BaseModel):
    """One frozen analysis.

    Attributes:
        plan: Every setting that can change a result, by section and name.
        declared: What study.toml itself said under [statistics].
        loaded: The variables of which the study had ever had a value.
        models: By stain and kind.
        slides: By slide, its row of slides.csv and digests of its pixels and outlines.
        files: The digest of each of the lock's own files.
    """

    name: str
    locked_at: str
    plan: dict[str, Any]
    declared: dict[str, Any]
    loaded: list[str]
    models: dict[str, str]
    slides: dict[str, dict[str, Any]]
    software: dict[str, str]
    files: dict[str, str] = Field(default_factory=dict)


class LockShelf:
    def __init__(self, study_root: Path) -> None:
        self.root = study_root / "locks"

    def folder(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise StudyError("Name a lock with letters, digits, spaces, dots and dashes alone.")
        return self.root / name

    def locks(self) -> list[Lock]:
        """The oldest first."""
        found = [read_irreplaceable(path, Lock) for path in self.root.glob(f"[!.]*/{MANIFEST}")]
        return sorted(found, key=lambda lock: (lock.locked_at, lock.name))

    def lock(self, name: str) -> Lock:
        if not (path := self.folder(name) / MANIFEST).exists():
            known = ", ".join(lock.name for lock in self.locks()) or "none"
            raise StudyError(f"There is no lock {name}. The study has: {known}.")
        return read_irreplaceable(path, Lock)
