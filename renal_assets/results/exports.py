"""Copies of published files under names that people can find."""

import filecmp
import stat
from collections.abc import Mapping
from pathlib import Path

from renal_assets.results.files import write_atomically


def mirror(folder: Path, files: Mapping[str, Path]) -> None:
    """Make `folder` hold `files` under these names, read-only, since they are replaced at will.

    A file that is writable is taken for the user's, and left alone.
    """
    ours = {p.name for p in folder.glob("*") if p.is_file() and not p.stat().st_mode & stat.S_IWUSR}
    for name, source in files.items():
        target = folder / name
        if not target.exists() or (name in ours and not filecmp.cmp(source, target, shallow=False)):
            write_atomically(target, source.read_bytes(), read_only=True)
    for name in ours - files.keys():
        (folder / name).unlink()
