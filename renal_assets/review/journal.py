"""Every edit with who made it and when, and what it replaced, so that it can be undone."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from renal_assets.results.files import lock_at, read_irreplaceable, write_atomically
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.models import utc_now
from renal_assets.steps.entries import review_version
from renal_assets.study.review import ReviewFolder


class RefusedError(Exception):
    """The edit cannot be made. The message says why."""


class UnknownError(Exception):
    """The study has no slide, score or image of this key."""


class ConflictError(RefusedError):
    """The page that asks has not seen the latest edit."""


class Edit(BaseModel):
    """`file` is from review/. `undoes` is the number of the edit that this one takes back."""

    who: str
    when: str
    action: str
    file: str
    undoes: int | None = None


class Journal:
    """The edits of one thing, such as a slide, which is held in `files`."""

    def __init__(self, folder: ReviewFolder, *files: Path) -> None:
        self._folder, self._files = folder, files
        self._log = folder.root / "log" / fingerprint(self._name(files[0]))

    def edits(self) -> list[Edit]:
        return [read_irreplaceable(path, Edit) for path in sorted(self._log.glob("*.json"))]

    def version(self) -> str:
        """It also changes if a file is edited by hand."""
        return fingerprint(review_version(self._files), self._count())

    @contextmanager
    def editing(self, seen: str) -> Iterator[None]:
        with lock_at(self._folder.root / ".lock"):
            if seen != self.version():
                raise ConflictError(
                    "This was changed elsewhere meanwhile. Look again, and repeat your edit."
                )
            yield

    def write(
        self, path: Path, content: str | None, who: str, action: str, undoes: int | None = None
    ) -> None:
        """While `editing`. No content deletes the file. What it held is kept first."""
        stem = self._log / f"{self._count():06}"
        if path.exists():
            write_atomically(
                stem.with_suffix(".gz"), gzip.compress(path.read_bytes(), 1), durable=True
            )
        else:
            stem.with_suffix(".gz").unlink(missing_ok=True)
        edit = Edit(who=who, when=utc_now(), action=action, file=self._name(path), undoes=undoes)
        write_atomically(stem.with_suffix(".json"), edit.model_dump_json().encode(), durable=True)
        if content is None:
            path.unlink(missing_ok=True)
        else:
            write_atomically(path, content.encode(), durable=True)
        write_atomically(self._folder.stamp, b"")

    def undo(self, who: str) -> None:
        """While `editing`: take back the latest edit that stands."""
        if (number := last_standing(edits := self.edits())) is None:
            raise RefusedError("There is nothing to undo.")
        [path] = (path for path in self._files if self._name(path) == edits[number].file)
        kept = self._log / f"{number:06}.gz"
        content = gzip.decompress(kept.read_bytes()).decode() if kept.exists() else None
        self.write(path, content, who, f"undo: {edits[number].action}", number)

    def summary(self) -> dict[str, object]:
        """What a page needs in order to edit."""
        number = last_standing(edits := self.edits())
        return {
            "version": self.version(),
            "last": None if number is None else edits[number].model_dump(),
        }

    def _count(self) -> int:
        return len(list(self._log.glob("*.json")))

    def _name(self, path: Path) -> str:
        return path.relative_to(self._folder.root).as_posix()


def last_standing(edits: Sequence[Edit]) -> int | None:
    undone = {edit.undoes for edit in edits}
    standing = (n for n, edit in enumerate(edits) if edit.undoes is None and n not in undone)
    return max(standing, default=None)
