"""Tell a share that is not mounted from slides that were taken out."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from renal_assets.errors import StudyError


def require_mounted(lost: Collection[Path]) -> None:
    """`lost` are slides that were there and are not. A share leaves an empty folder behind."""
    gone = Counter[Path]()
    for path in lost:
        if not path.is_symlink():
            gone[next(folder for folder in path.parents if folder.exists())] += 1
        elif not _holds_anything(path.resolve().parent):
            raise StudyError(
                f"The link {path} leads into a folder that is empty or gone. Mount the share, "
                "or remove the link."
            )
    for folder, count in gone.items():
        if count > 1 and not _holds_anything(folder):
            raise StudyError(
                f"{folder} held {count} slides, and is empty. Mount the share. If they are gone "
                "for good, delete that folder."
            )


def _holds_anything(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())
