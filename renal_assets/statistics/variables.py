"""What the statistics are told about a table of patients.

In that table a continuous variable is a column of floats, and any other a column of its levels.
"""

from dataclasses import dataclass
from typing import Any, Literal

HELD = "Held up by"
Row = dict[str, Any]
Kind = Literal["continuous", "binary", "ordered", "nominal"]


class NoEstimateError(ValueError):
    """The data cannot carry this estimate. The message says why."""


@dataclass(frozen=True)
class Variable:
    """A column. The first of `levels` is the reference; `blocked` says why it may not be used.

    With a `log_floor`, models take its natural logarithm, and that value in place of a zero.
    """

    name: str
    kind: Kind = "continuous"
    levels: tuple[str, ...] = ()
    blocked: str | None = None
    log_floor: float | None = None

    @property
    def label(self) -> str:
        return f"log {self.name}" if self.log_floor else self.name

    def positive_level(self, stated: str | int | None) -> str | None:
        """The level that is `stated`, or where none is, the one that can only mean yes."""
        if stated is not None:
            typed = str(stated).casefold()
            return next((level for level in self.levels if level.casefold() == typed), None)
        plain = (("no", "yes"), ("0", "1"), ("negative", "positive"))
        return self.levels[1] if self.levels in plain else None


@dataclass(frozen=True)
class Survival:
    """A time to an event.

    Attributes:
        level: The value of the column `event` that means it happened.
        competing: The values that mean it no longer can. Any other is censoring.
        horizon: The time by which to predict it.
    """

    time: Variable
    event: Variable
    level: str
    competing: tuple[str, ...] = ()
    horizon: float | None = None


def require_usable(*variables: Variable) -> None:
    for variable in variables:
        if variable.blocked:
            raise NoEstimateError(f"{HELD} {variable.name}: {variable.blocked}")


def add_caution(row: Row, note: str | None) -> None:
    row["caution"] = " ".join(filter(None, [row.get("caution"), note]))
