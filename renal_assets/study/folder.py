"""A study is a folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from renal_assets.errors import StudyError
from renal_assets.study.settings import Settings, load_settings


@dataclass(frozen=True)
class Study:
    """A study's folder, and its settings as they were when it was opened."""

    root: Path
    settings: Settings

    @classmethod
    def open(cls, root: Path | str) -> Self:
        root = Path(root).expanduser().resolve()
        if not (root / "slides").is_dir() and not (root / "glomeruli").is_dir():
            raise StudyError(
                f"There is no folder {root / 'slides'}. A study keeps its slides there: "
                "create it, or mount the share."
            )
        return cls(root, load_settings(root / "study.toml"))

    @property
    def is_synthetic(self) -> bool:
        return (self.root / "SYNTHETIC.txt").exists()
