"""Per slide: its cached hash, what Dagster was last told, and the attempts that broke."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, Field

from renal_assets.results.files import read_record, write_record
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.store import Receipt, Store

COHORT = None
"""In place of a slide id: the ledger of the steps that span the study."""
_DIED = "The process died or hung, perhaps for lack of memory or on a share that does not answer."


class Attempts(BaseModel):
    """Unfinished tries at a step. Counted at the start, so that a crash counts too."""

    inputs: str
    count: int = 0
    last_at: float = 0
    error: str = _DIED


class Ledger(BaseModel):
    """What is known of one slide.

    Attributes:
        digest: The content of the files that had `signature`; for the cohort, the snapshot's.
        receipts: Copies of those of the `reported` results, so that planning reads one file.
        drawn_on: For each version of the slide's outlines, a copy of what history/ knows.
        problem: For the cohort: why the last look at the study's folder failed.
    """

    signature: str | None = None
    digest: str | None = None
    reported: dict[str, str] = Field(default_factory=dict)
    receipts: dict[str, Receipt] = Field(default_factory=dict)
    attempts: dict[str, Attempts] = Field(default_factory=dict)
    drawn_on: dict[str, str] = Field(default_factory=dict)
    problem: str | None = None


def read_ledger(store: Store, slide_id: str | None) -> Ledger:
    return read_record(_path(store, slide_id), Ledger) or Ledger()


@contextmanager
def editing_ledger(store: Store, slide_id: str | None) -> Iterator[Ledger]:
    with store.lock("ledgers"):
        ledger = read_ledger(store, slide_id)
        yield ledger
        write_record(_path(store, slide_id), ledger)
    if slide_id is not COHORT:
        store.note_change()


def forget_reported(store: Store) -> None:
    """For a new history, which must be told of every result again."""
    with store.lock("ledgers"):
        for path in store.root.glob("ledgers/*.json"):
            if ledger := read_record(path, Ledger):
                write_record(path, ledger.model_copy(update={"reported": {}, "problem": None}))
    store.note_change()


def _path(store: Store, slide_id: str | None) -> Path:
    return store.root.joinpath("ledgers", f"{fingerprint(slide_id)}.json")
