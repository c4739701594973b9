"""Quality checks. A failed one raises a flag, and shows in Dagster with its value and limit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel, TypeAdapter

Subject = TypeVar("Subject")
READINGS = "readings.json"


class Reading(BaseModel):
    """`detail` says more of this case, and names no patient."""

    failed: bool
    value: float | None = None
    limit: float | None = None
    detail: str = ""


Readings = TypeAdapter(dict[str, Reading])
"""By check."""


def at_most(value: float, limit: float, detail: str = "") -> Reading:
    return Reading(failed=value > limit, value=value, limit=limit, detail=detail)


def at_least(value: float, limit: float) -> Reading:
    return Reading(failed=value < limit, value=value, limit=limit)


def none_of(names: list[str]) -> Reading:
    return at_most(len(names), 0, ", ".join(names[:10]))


@dataclass(frozen=True)
class Check(Generic[Subject]):
    """A check of a slide or of the study.

    Attributes:
        quantity: What its value is.
        cause: What a failure means, and what to do.
        measure: Gives None where the check does not apply, or an old result lacks the value.
        needs: The assets of a slide that it reads.
    """

    name: str
    flag: str
    quantity: str
    cause: str
    measure: Callable[[Subject], Reading | None]
    needs: tuple[str, ...] = ()
