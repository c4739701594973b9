"""Copies of published files under names that people can find. An edit to one is never lost."""

import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import RootModel

from renal_assets.results.files import read_record, remove_file, write_atomically, write_record
from renal_assets.results.fingerprints import file_digest

_RECOVERED = "recovered"


class _Written(RootModel[dict[str, tuple[int, int, str]]]):
    """By name, the size, time and digest of what was written."""


def mirror(
    folder: Path, files: Mapping[str, Path], check: Callable[[str], object] | None = None
) -> None:
    """Make `folder`, in results/, hold `files` under these names, read-only.

    One that the user has changed is first moved to recovered/ in the study. `check` is called with
    each name that is about to be copied.
    """
    before, present = _written(folder), _present(folder)
    written = {name: own for name, own in before.items() if name in files and name in present}
    for name in [*files, *(name for name in present if name not in files)]:
        source = files.get(name)
        if source and name in written and source.exists() and _stamp(source) == written[name][:2]:
            continue
        if source and check:
            check(name)
        if name in present and _is_changed(folder / name, present[name], before.get(name)):
            if not source:
                continue
            if (digest := file_digest(folder / name)) != file_digest(source):
                kept = folder.parents[1] / _RECOVERED / folder.name / digest[:8] / name
                write_atomically(kept, folder / name, durable=True)
        if source:
            write_atomically(folder / name, source, read_only=True)
            os.utime(folder / name, ns=(_stamp(source)[1],) * 2)
            written[name] = (*_stamp(source), file_digest(source))
        else:
            remove_file(folder / name)
    if written != before:
        write_record(_record_of(folder), _Written(written))


def changed_exports(folder: Path) -> list[str]:
    """Notices of outlines that were corrected where they have no effect."""
    written, root = _written(folder), folder.parents[1]
    edited = [
        folder / n
        for n, found in _present(folder).items()
        if _is_changed(folder / n, found, written.get(n))
    ]
    return [
        f"{path.relative_to(root).as_posix()} was edited, and is not used there. Move it to "
        "annotations/, or delete it."
        for path in sorted([*edited, *root.glob(f"{_RECOVERED}/{folder.name}/*/*")])
    ]


def _is_changed(path: Path, found: os.stat_result, written: tuple[int, int, str] | None) -> bool:
    if written is None:
        return bool(found.st_mode & stat.S_IWUSR)
    return (found.st_size, found.st_mtime_ns) != written[:2] and file_digest(path) != written[2]


def _present(folder: Path) -> dict[str, os.stat_result]:
    entries = os.scandir(folder) if folder.exists() else ()
    return {own.name: own.stat() for own in entries if own.is_file() and own.name[0] != "."}


def _written(folder: Path) -> dict[str, tuple[int, int, str]]:
    return (read_record(_record_of(folder), _Written) or _Written({})).root


def _record_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.json")


def _stamp(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_size, found.st_mtime_ns
