"""Unsupervised scores for kidney biopsy slides, as Dagster assets."""

from typing import TYPE_CHECKING

from renal_assets.errors import BadInputError, StudyError

if TYPE_CHECKING:
    from renal_assets.api import open_study

__all__ = ["BadInputError", "StudyError", "open_study"]


def __getattr__(name: str) -> object:
    """Every module's import passes through here, so the API waits until it is asked for."""
    if name != "open_study":
        raise AttributeError(name)
    from renal_assets.api import open_study

    return open_study
