"""A study's history/ folder: small records of what came first, which cannot be made again."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from pydantic import BaseModel, Field

from renal_assets.results.files import lock_at, read_irreplaceable, write_atomically
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.models import utc_now


class Analyses(BaseModel):
    """When each variable was first loaded, and the models that each primary test first met."""

    loaded: dict[str, str] = Field(default_factory=dict)
    ties: dict[str, dict[str, str]] = Field(default_factory=dict)


class History:
    def __init__(self, study_root: Path) -> None:
        self.root = study_root / "history"
        self._analyses = self.root / "analyses.json"

    def analyses(self) -> Analyses:
        return (
            read_irreplaceable(self._analyses, Analyses) if self._analyses.exists() else Analyses()
        )

    def note_loaded(self, variables: Iterable[str]) -> None:
        today = dict.fromkeys(variables, utc_now())
        self._amend(lambda own: Analyses(loaded=today | own.loaded, ties=own.ties))

    def note_ties(self, ties: Mapping[str, dict[str, str]]) -> None:
        self._amend(lambda own: Analyses(loaded=own.loaded, ties={**own.ties, **ties}))

    def first_scan_under(self, slide_id: str, outlines: str, digest: str) -> str:
        """The content that the slide had when these outlines first appeared, or else `digest`."""
        path = self.root / "outlines" / fingerprint(slide_id, outlines)
        if not path.exists():
            write_atomically(path, digest.encode())
        return path.read_text(encoding="ascii")

    def _amend(self, change: Callable[[Analyses], Analyses]) -> None:
        if change(before := self.analyses()) != before:
            with lock_at(self.root / ".lock"):
                text = change(self.analyses()).model_dump_json(indent=1)
                write_atomically(self._analyses, text.encode(), durable=True)
