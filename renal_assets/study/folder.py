"""A study is a folder."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from renal_assets.errors import StudyError
from renal_assets.study.defaults import EDITION, Sections
from renal_assets.study.settings import Settings, load_settings


@dataclass(frozen=True)
class Study:
    """A study's folder, and its settings as they were when it was opened.

    `catalog` names the packages of its methods, if those are not the shipped ones.
    """

    root: Path
    settings: Settings
    catalog: tuple[str, ...] = ()

    @classmethod
    def open(cls, root: Path | str, catalog: Sequence[str] = ()) -> Self:
        root = Path(root).expanduser().resolve()
        if not (root / "slides").is_dir() and not (root / "glomeruli").is_dir():
            raise StudyError(
                f"There is no folder {root / 'slides'}. A study keeps its slides there: "
                "create it, or mount the share."
            )
        settings = load_settings(root / "study.toml", *_settings_of_models(root))
        return cls(root, settings, tuple(catalog or os.environ.get("RENAL_CATALOG", "").split()))

    def reopened(self) -> Self:
        return self.open(self.root, self.catalog)

    @property
    def is_synthetic(self) -> bool:
        return (self.root / "SYNTHETIC.txt").exists()


def _settings_of_models(root: Path) -> tuple[Sections, int]:
    """Those of the models that `renal model` chose, and the edition of the other defaults."""
    try:
        sets = json.loads((root / "models" / "sets.json").read_bytes())
        return dict(sets.get("defaults", {})), int(sets.get("edition", 1))
    except (FileNotFoundError, ValueError, AttributeError, TypeError):
        return {}, EDITION  # a damaged index is reported when the models are read
