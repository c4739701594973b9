"""The tests that study.toml declares: each is tied to its model, and may be in a lock."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from renal_assets.features import as_stored, numbers_in
from renal_assets.results.history import History
from renal_assets.results.locks import LockShelf
from renal_assets.statistics.variables import Row
from renal_assets.steps.state import StudyState
from renal_assets.study.analysis_settings import PrimaryTest
from renal_assets.study.stains import stain_name

NOT_LOCKED = "not locked"
_NO_SUCH = "study.toml declares this primary test, but there is no such score or variable."


class Standing(NamedTuple):
    """What the study remembers of one primary test.

    Attributes:
        tied: The ids of the models that there were when it was first declared, if it names a score
            whose meaning is a model's.
        locks: For each lock with this test, the oldest first: its name, its date, its models' ids,
            and the variables that had been loaded.
    """

    tied: Sequence[str] | None = None
    locks: Sequence[tuple[str, str, list[str], list[str]]] = ()


def key_of(test: PrimaryTest) -> str:
    return test.model_dump_json(exclude_none=True, exclude={"test", "model_id"})


def ties(state: StudyState) -> dict[str, dict[str, str]]:
    """By test, the model of each stain and kind: the earlier one, or else today's."""
    today = {
        f"{name} {kind}": model_id
        for name, stain in state.stains.items()
        for kind, model_id in stain.model_ids().items()
    }
    earlier = History(state.study.root).analyses().ties
    return {
        key_of(test): today | earlier.get(key_of(test), {})
        for test in state.study.settings.statistics.primary
        if (feature := as_stored(test.feature or "")) and (numbers_in(feature) or "poly" in feature)
    }


def standings(state: StudyState) -> list[Standing]:
    """A lock holds a test only with the covariates, scales and events that it had then."""
    settings, tied = state.study.settings.statistics, ties(state)
    rest = settings.model_dump(exclude={"primary", "subgroups"}, exclude_defaults=True)
    locks = [
        lock
        for lock in LockShelf(state.study.root).locks()
        if rest == {k: v for k, v in lock.declared.items() if k not in ("primary", "subgroups")}
    ]
    return [
        Standing(
            sorted(tied[key_of(test)].values()) if key_of(test) in tied else None,
            [
                (lock.name, lock.locked_at[:10], sorted(lock.models.values()), lock.loaded)
                for lock in locks
                if test.model_dump(exclude_defaults=True) in lock.declared.get("primary", ())
            ],
        )
        for test in settings.primary
    ]


def mark_primary(
    rows: list[Row], test: PrimaryTest, variable: str, standing: Standing, details: Sequence[str]
) -> None:
    """Mark its rows, or add one that says why it has none. `details` are not tests by default."""
    wanted: Row = test.model_dump(exclude_none=True, exclude={"model_id"}) | {"variable": variable}
    if test.stain:
        wanted["stain"] = stain_name(test.stain)
    if test.feature and all(row.get("feature") != test.feature for row in rows):
        wanted["feature"] = as_stored(test.feature)
    matching = [
        row
        for row in rows
        if wanted.items() <= row.items()
        and (test.test or row.get("test") not in details)
        and (test.method or test.feature or row["stain"])
    ]
    unrun: list[Row] = [] if matching else [{"method": None} | wanted | {"reason": _NO_SUCH}]
    for row in matching:
        if reason := _why_not_its_model(row, test, standing):
            names = {key: row.get(key) for key in ("stain", "method", "feature", "variable")}
            unrun.append(names | {"reason": reason})
        else:
            row |= {"role": "primary", "declared": _declared(row, standing)}
    rows += [{"stain": None} | row | {"role": "primary"} for row in unrun]


def _why_not_its_model(
    row: Mapping[str, object], test: PrimaryTest, standing: Standing
) -> str | None:
    model_id = row.get("model_id")
    allowed = [test.model_id.lower()] if test.model_id else standing.tied
    if not model_id or allowed is None or str(model_id).startswith(tuple(allowed)):
        return None
    return (
        f"This primary test was declared for another model, whose {row['feature']} may be other "
        "tissue. Go back to it with `renal model use`, or look at today's and declare the test "
        f'anew with model_id = "{model_id}".'
    )


def _declared(row: Mapping[str, object], standing: Standing) -> str:
    for name, date, models, loaded in standing.locks:
        if row.get("model_id") in (None, *models):
            order = "after" if row["variable"] in loaded else "before"
            return f"locked {order} its outcome was loaded ({name}, {date})"
    return NOT_LOCKED
