"""What one step hands on to later ones. A record is stored as the facts of its receipt."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel

from renal_assets.results.store import Receipt
from renal_assets.steps.state import SlideState, StudyState

T = TypeVar("T")


class Record(BaseModel):
    """A field that a released study may lack needs a default."""

    asset: ClassVar[str]

    @classmethod
    def of(cls, owner: SlideState | StudyState, asset: str = "") -> Self:
        return cls.model_validate(owner.receipts[asset or cls.asset].facts)

    @classmethod
    def if_any(cls, owner: SlideState | StudyState) -> Self | None:
        return cls.of(owner) if cls.asset in owner.receipts else None

    @classmethod
    def reading(cls, read: Callable[[Self], T]) -> Callable[[SlideState | StudyState], T | None]:
        """`read` as a function of whatever may have such a record."""
        return lambda owner: read(record) if (record := cls.if_any(owner)) else None

    def receipt(self, **more: Any) -> Receipt:
        return Receipt(facts=self.model_dump(exclude_none=True), **more)


class ClusterSums(Record):
    """By cluster, the sums of the scores of a slide's tiles or glomeruli, and of their squares.

    `drift` is over 1 if the slide is unlike those that the model was fitted on.
    """

    n_scored: int
    sums: list[int] | list[float]
    squares: list[int] | list[float]
    drift: float | None = None


def drift_of(slide: SlideState) -> float | None:
    drifts = [receipt.facts.get("drift") for receipt in slide.receipts.values()]
    return max((drift for drift in drifts if drift is not None), default=None)


COMPUTED_ON = "computed_on"


def computed_on(slide: SlideState) -> list[str]:
    """The devices and precisions of its networks' results."""
    return sorted(
        {own.facts[COMPUTED_ON] for own in slide.receipts.values() if COMPUTED_ON in own.facts}
    )
