"""Results addressed by fingerprint: results/steps/ASSET/FINGERPRINT/."""

import errno
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import BaseFileLock
from pydantic import BaseModel, Field

from renal_assets.errors import NotReadyError, StudyError
from renal_assets.results.files import (
    is_locked,
    lock_at,
    read_record,
    write_atomically,
    write_record,
)
from renal_assets.results.fingerprints import checksum

_RECEIPT = "receipt.json"
_MIN_FREE_BYTES = 100_000_000
_opened: set[tuple[str, str]] = set()


class Receipt(BaseModel):
    """What a step says of a result.

    Attributes:
        facts: Small values for later steps. The scalars are shown in Dagster.
        flags: Those of the slide's checks that it fails.
        error: Why this input gives no result.
        empty: There is nothing here for later steps to work on, which is no failure.
        content: If set, later steps are redone only when this changes.
    """

    facts: dict[str, Any] = Field(default_factory=dict)
    flags: list[str] = Field(default_factory=list)
    error: str | None = None
    empty: bool = False
    content: str | None = None


class _Published(BaseModel):
    """`files` gives each file's size and checksum."""

    receipt: Receipt
    files: dict[str, tuple[int, int]]


class Store:
    """A study's results/ folder."""

    def __init__(self, study_root: Path) -> None:
        self.root = study_root / "results"
        self.database = self.root / "renal.duckdb"
        self.dagster_home = self.root / "dagster"

    def lock(self, name: str) -> BaseFileLock:
        return lock_at(self.root / "locks" / f"{name}.lock")

    def folder(self, asset: str, fingerprint: str) -> Path:
        return self.root.joinpath("steps", asset, fingerprint)

    def has(self, asset: str, fingerprint: str) -> bool:
        return os.access(f"{self.root}/steps/{asset}/{fingerprint}/{_RECEIPT}", os.F_OK)

    def receipt(self, asset: str, fingerprint: str) -> Receipt | None:
        """The receipt, if the result is published."""
        published = read_record(self.folder(asset, fingerprint) / _RECEIPT, _Published)
        return published.receipt if published else None

    def generation(self) -> bytes | None:
        """Changes after every change to a slide's results, so that a plan can be kept till then."""
        with suppress(FileNotFoundError):
            return (self.root / "generation").read_bytes()
        return None

    def note_change(self) -> None:
        write_atomically(self.root / "generation", uuid.uuid4().bytes)

    def verified(self, asset: str, fingerprint: str) -> Path:
        """A result's folder, if its files are all there. Zarr reads a lost one as zeros."""
        _opened.add((asset, fingerprint))
        if not self.is_sound(asset, fingerprint, thorough=False):
            raise NotReadyError(f"A result of {asset} is missing or damaged, and will be rebuilt.")
        return self.folder(asset, fingerprint)

    def is_sound(self, asset: str, fingerprint: str, thorough: bool) -> bool:
        """Discards the result if not. Zarr's chunks check themselves, unless `thorough`."""
        folder = self.folder(asset, fingerprint)
        with suppress(FileNotFoundError):
            published = read_record(folder / _RECEIPT, _Published)
            if published and all(
                os.stat(path := f"{folder}/{name}").st_size == size
                and ((".zarr/c/" in name and not thorough) or checksum(path) == expected)
                for name, (size, expected) in published.files.items()
            ):
                return True
        self._discard(folder)
        self.note_change()
        return False

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Put an unexpected error down to a full disk, or to a damaged result, if it is either."""
        _opened.clear()
        try:
            yield
        except (StudyError, NotReadyError):
            raise
        except Exception as error:
            self.require_room(error)
            if not all([self.is_sound(*key, thorough=True) for key in list(_opened)]):  # noqa: C419
                raise NotReadyError("A result was damaged, and will be rebuilt.") from error
            raise

    def require_room(self, error: Exception | None = None) -> None:
        said = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))
        if said or shutil.disk_usage(self.root).free < _MIN_FREE_BYTES:
            raise StudyError(
                f"The disk that holds {self.root} is full. Nothing is lost. Make room, perhaps "
                'with keep = "none" under [tiles] in study.toml, and run again.'
            ) from error

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """An empty folder that is deleted unless it is published."""
        folder = self.root / "drafts" / uuid.uuid4().hex
        with self.lock(folder.name) as lock:
            folder.mkdir(parents=True)
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
        Path(lock.lock_file).unlink(missing_ok=True)

    def publish(self, draft: Path, asset: str, fingerprint: str, receipt: Receipt) -> None:
        """Publish by one rename. If the result is there already, that one stands."""
        folder = self.folder(asset, fingerprint)
        for leftover in draft.glob("*.zarr/**/*.partial"):  # of a worker that was killed
            leftover.unlink()
        files = {name: (size, checksum(f"{draft}/{name}")) for name, size in _sizes(draft).items()}
        write_record(draft / _RECEIPT, _Published(receipt=receipt, files=files))
        with self.lock("publish"):
            if self.receipt(asset, fingerprint) is None:
                self._discard(folder)
                folder.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(folder)

    def sweep(self) -> None:
        """Delete the drafts that killed processes left."""
        for folder in self.root.glob("drafts/*"):
            if not is_locked(lock := self.lock(folder.name)):
                shutil.rmtree(folder, ignore_errors=True)
                Path(lock.lock_file).unlink(missing_ok=True)

    def prune(self, keep: Collection[tuple[str, str]]) -> tuple[int, int]:
        """Delete the results not in `keep`. Gives how many, and their bytes."""
        self.sweep()
        unused = [f for f in self.root.glob("steps/*/*") if (f.parent.name, f.name) not in keep]
        size = sum(sum(_sizes(folder).values()) for folder in unused)
        for folder in unused:
            self._discard(folder)
        return len(unused), size

    def _discard(self, folder: Path) -> None:
        if folder.exists():
            with self.draft() as bin_, suppress(FileNotFoundError):
                folder.rename(bin_ / "discarded")


def _sizes(folder: Path) -> dict[str, int]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}
