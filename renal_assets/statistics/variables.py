"""What the statistics are told about a table of patients.

In that table a continuous variable is a column of floats, and any other a column of its levels.
"""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["continuous", "binary", "ordered", "nominal"]


class NoEstimateError(ValueError):
    """The data cannot carry this estimate. The message says why."""


@dataclass(frozen=True)
class Variable:
    """A column. The first of `levels` is the reference; `blocked` says why it may not be used."""

    name: str
    kind: Kind = "continuous"
    levels: tuple[str, ...] = ()
    blocked: str | None = None

    def positive_level(self, stated: str | int | None) -> str | None:
        """The level that is `stated`, or where none is, the one that can only mean yes."""
        if stated is not None:
            typed = str(stated).casefold()
            return next((level for level in self.levels if level.casefold() == typed), None)
        plain = (("no", "yes"), ("0", "1"), ("negative", "positive"))
        return self.levels[1] if self.levels in plain else None


@dataclass(frozen=True)
class Survival:
    """A time to an event. `level` is the value of the column `event` that means it happened."""

    time: Variable
    event: Variable
    level: str


def require_usable(*variables: Variable) -> None:
    for variable in variables:
        if variable.blocked:
            raise NoEstimateError(f"Held up by {variable.name}: {variable.blocked}")
