"""Writes that a reader never sees half done, and locks that die with their process."""

import io
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel, ValidationError

from renal_assets.errors import StudyError

Record = TypeVar("Record", bound=BaseModel)


def write_atomically(
    path: Path, data: bytes | Path, durable: bool = False, read_only: bool = False
) -> None:
    """Replace `path` in one step, by bytes or a file's. `durable` waits for the disk too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        source = data.open("rb") if isinstance(data, Path) else io.BytesIO(data)
        with source, draft.open("wb") as stream:
            shutil.copyfileobj(source, stream)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        if read_only:
            draft.chmod(0o444)
        replace_file(draft, path)
    finally:
        if draft.exists():
            remove_file(draft)


@contextmanager
def appearing_whole(folder: Path) -> Iterator[Path]:
    """An empty folder beside `folder`, which takes its name unless an error is raised."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        draft.rename(folder)


def write_record(path: Path, record: BaseModel) -> None:
    write_atomically(path, record.model_dump_json().encode())


def read_record(path: Path, kind: type[Record]) -> Record | None:
    """A record that can be rebuilt, or None if it is absent or damaged."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def read_irreplaceable(path: Path, kind: type[Record]) -> Record:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise StudyError(
            f"{path} is damaged. Restore it from a backup, or move it away."
        ) from error


def replace_file(draft: Path, path: Path) -> None:
    """Windows replaces neither a read-only file nor one that is open."""
    try:
        draft.replace(path)
    except PermissionError:
        if not path.exists():
            raise
        path.chmod(stat.S_IWUSR | path.stat().st_mode)
        try:
            draft.replace(path)
        except PermissionError as error:
            raise StudyError(
                f"{path} cannot be replaced. Close the program that has it open."
            ) from error


def remove_file(path: Path) -> None:
    """Windows deletes no read-only file."""
    path.chmod(stat.S_IWUSR | stat.S_IRUSR)
    path.unlink()


def lock_at(path: Path) -> BaseFileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path)


def is_locked(lock: BaseFileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True
