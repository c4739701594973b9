"""A study's locks/ folder: frozen analyses, and when each test and variable first appeared."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from renal_assets.errors import StudyError
from renal_assets.results.files import lock_at, write_atomically
from renal_assets.results.models import utc_now

MANIFEST = "lock.json"
_NAME = re.compile(r"\w[\w .-]{0,62}(?<![ .])")
_Stored = TypeVar("_Stored", bound=BaseModel)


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


class History(BaseModel):
    """When each variable was first loaded, and the models that each primary test first met."""

    loaded: dict[str, str] = Field(default_factory=dict)
    ties: dict[str, dict[str, str]] = Field(default_factory=dict)


class LockShelf:
    def __init__(self, study_root: Path) -> None:
        self.root = study_root / "locks"
        self._history = self.root / ".history.json"

    def folder(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise StudyError("Name a lock with letters, digits, spaces, dots and dashes alone.")
        return self.root / name

    def locks(self) -> list[Lock]:
        """The oldest first."""
        found = [_read(path, Lock) for path in self.root.glob(f"[!.]*/{MANIFEST}")]
        return sorted(found, key=lambda lock: (lock.locked_at, lock.name))

    def lock(self, name: str) -> Lock:
        if not (path := self.folder(name) / MANIFEST).exists():
            known = ", ".join(lock.name for lock in self.locks()) or "none"
            raise StudyError(f"There is no lock {name}. The study has: {known}.")
        return _read(path, Lock)

    def history(self) -> History:
        return _read(self._history, History) if self._history.exists() else History()

    def note_loaded(self, variables: Iterable[str]) -> None:
        today = dict.fromkeys(variables, utc_now())
        self._amend(lambda own: History(loaded=today | own.loaded, ties=own.ties))

    def note_ties(self, ties: Mapping[str, dict[str, str]]) -> None:
        self._amend(lambda own: History(loaded=own.loaded, ties={**own.ties, **ties}))

    def _amend(self, change: Callable[[History], History]) -> None:
        if change(before := self.history()) != before:
            with lock_at(self.root / ".lock"):
                text = change(self.history()).model_dump_json(indent=1)
                write_atomically(self._history, text.encode(), durable=True)


def _read(path: Path, kind: type[_Stored]) -> _Stored:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        name = Path("locks", *path.parts[-1 if kind is History else -2 :]).as_posix()
        raise StudyError(
            f"{name} is damaged. Restore it from a backup, or move it away."
        ) from error
