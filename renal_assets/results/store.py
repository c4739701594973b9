"""Results addressed by fingerprint: results/steps/ASSET/FINGERPRINT/."""

import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import BaseFileLock
from pydantic import BaseModel, Field

from renal_assets.errors import NotReadyError
from renal_assets.results.files import is_held, lock_at, read_record, write_record

_RECEIPT = "receipt.json"


class Receipt(BaseModel):
    """What a step says of a result.

    Attributes:
        facts: Small values for later steps. The scalars are shown in Dagster.
        flags: Doubts about the slide, which fail the checks of the same names.
        error: Why this input gives no result.
        empty: There is nothing here for later steps to work on, which is no failure.
        content: If set, later steps are redone only when this changes.
        files: The size of each file, filled in when the result is published.
    """

    facts: dict[str, Any] = Field(default_factory=dict)
    flags: list[str] = Field(default_factory=list)
    error: str | None = None
    empty: bool = False
    content: str | None = None
    files: dict[str, int] = Field(default_factory=dict)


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

    def receipt(self, asset: str, fingerprint: str) -> Receipt | None:
        """The receipt, if the result is published."""
        return read_record(self.folder(asset, fingerprint) / _RECEIPT, Receipt)

    def verified(self, asset: str, fingerprint: str) -> Path:
        """A result's folder, if its files are all there. Zarr reads a lost one as zeros."""
        folder, receipt = self.folder(asset, fingerprint), self.receipt(asset, fingerprint)
        if receipt is None:
            raise NotReadyError(f"{asset} has not been materialized.")
        if not receipt.files.items() <= _sizes(folder).items():
            self._discard(folder)
            raise NotReadyError(f"A result of {asset} was damaged, and will be rebuilt.")
        return folder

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

    def publish(self, draft: Path, asset: str, fingerprint: str, receipt: Receipt) -> Receipt:
        """Publish by one rename. If the result is there already, that one stands."""
        folder = self.folder(asset, fingerprint)
        receipt = receipt.model_copy(update={"files": _sizes(draft)})
        write_record(draft / _RECEIPT, receipt)
        with self.lock("publish"):
            if existing := self.receipt(asset, fingerprint):
                return existing
            self._discard(folder)
            folder.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(folder)
        return receipt

    def prune(self, keep: Collection[tuple[str, str]]) -> tuple[int, int]:
        """Delete abandoned drafts, and results not in `keep`. Gives how many, and their bytes."""
        unused = [f for f in self.root.glob("steps/*/*") if (f.parent.name, f.name) not in keep]
        unused += [f for f in self.root.glob("drafts/*") if not is_held(self.lock(f.name))]
        size = sum(sum(_sizes(folder).values()) for folder in unused)
        for folder in unused:
            self._discard(folder)
        return len(unused), size

    def _discard(self, folder: Path) -> None:
        if folder.exists():
            with self.draft() as bin_:
                folder.rename(bin_ / "discarded")


def _sizes(folder: Path) -> dict[str, int]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}
