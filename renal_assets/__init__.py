"""Unsupervised scores for kidney biopsy slides, as Dagster assets."""

import importlib
from typing import TYPE_CHECKING

from renal_assets.errors import BadInputError, StudyError

if TYPE_CHECKING:
    from renal_assets.api import open_study
    from renal_assets.methods.clinical.analyse import analyse

__all__ = ["BadInputError", "StudyError", "analyse", "open_study"]
_MODULES = {"open_study": "api", "analyse": "methods.clinical.analyse"}


def __getattr__(name: str) -> object:
    """Every module's import passes through here, so the API waits until it is asked for."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
