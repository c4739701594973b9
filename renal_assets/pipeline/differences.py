"""What has changed between two mappings, sheets or result tables, in sentences."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from renal_assets.errors import BadInputError
from renal_assets.results.fingerprints import file_digest
from renal_assets.study.conventions import Conventions
from renal_assets.study.sheets import Sheet, read_sheet

_TOLERANCE = 1e-6
_UNCOMPARED = {"declared"}  # a lock changes it by existing
_NAMING = ("patient_id", "stain", "feature", "variable", "test", "outcome", "feature_set")


def differences(
    what: str, before: Mapping[str, Any], after: Mapping[str, Any], shown: bool = True
) -> Iterator[str]:
    for key in {**before, **after}:
        if key not in before or key not in after:
            yield f"{what} {key} {'is new' if key in after else 'is gone'}."
        elif isinstance(before[key], dict) and isinstance(after[key], dict):
            yield from differences(f"{what} {key}:", before[key], after[key])
        elif before[key] != after[key]:
            old, new = (json.dumps(own[key], ensure_ascii=False) for own in (before, after))
            yield (
                f"{what} {key} was {old}, and is {new}." if shown else f"{what} {key} has changed."
            )


def cell_differences(
    before: Path | None, after: Path | None, ids: Sequence[str], conventions: Conventions
) -> Iterator[str]:
    """Rows are matched by their id, so a table that was only sorted or saved again is the same."""
    if not before or not after:
        yield from (
            f"{own.name} {'is new' if after else 'is gone'}." for own in (before, after) if own
        )
        return
    if file_digest(before) == file_digest(after):
        return
    try:
        old, new = (read_sheet(path, ids, conventions) for path in (before, after))
    except BadInputError as error:
        yield f"{after.name} has changed. {error}"
        return
    had, has = dict.fromkeys(old.columns), dict.fromkeys(new.columns)
    yield from differences(f"{new.name}: the column", had, has)
    headers = [header for header in new.columns if header in old.columns]
    gone, come = _unmatched(old, new, headers, ids), _unmatched(new, old, headers, ids)
    for id_, rows in come.items():
        for index in rows:
            if not gone.get(id_):
                yield f"{new.name}, row {new.row_numbers[index]} is new."
                continue
            earlier = gone[id_].pop(0)
            for header in headers:
                if (was := old.columns[header][earlier]) != (now := new.columns[header][index]):
                    yield f'{new.where(index, header)}: this was "{was}", and is "{now}".'
    for index in sorted(index for rows in gone.values() for index in rows):
        yield f"{new.name} no longer has row {old.row_numbers[index]} of the locked copy."


def _unmatched(
    own: Sheet, other: Sheet, headers: list[str], ids: Sequence[str]
) -> dict[str, list[int]]:
    """By id, the rows that the other sheet does not have."""
    spare, found = (
        Counter(zip(*map(other.columns.__getitem__, headers), strict=True)),
        defaultdict(list),
    )
    keys = own.columns[own.find(ids) or ""]
    for index, row in enumerate(zip(*map(own.columns.__getitem__, headers), strict=True)):
        spare[row] -= 1
        if spare[row] < 0:
            found[keys[index]].append(index)
    return found


def table_differences(name: str, before: pa.Table, after: pa.Table) -> Iterator[str]:
    """Numbers may differ by a millionth. Columns that are new do not count."""
    if len(before) != len(after):
        yield f"{name} had {len(before)} rows, and has {len(after)}."
        return
    changed, first = np.zeros(len(before), bool), None
    for column in (own for own in before.column_names if own not in _UNCOMPARED):
        if column not in after.column_names:
            yield f"{name} no longer has the column {column}."
            continue
        old, new = before[column], after[column]
        if pa.types.is_floating(old.type) and old.type == new.type:
            differ = ~np.isclose(old.to_numpy(), new.to_numpy(), _TOLERANCE, 1e-9, equal_nan=True)
        else:
            differ = np.array(
                [a != b for a, b in zip(old.to_pylist(), new.to_pylist(), strict=True)], bool
            )
        changed |= differ
        if first is None and differ.any():
            row = int(differ.argmax())
            which = [after[key][row].as_py() for key in _NAMING if key in after.column_names]
            first = (
                f"{column} of {', '.join(filter(None, which))} was {old[row]}, and is {new[row]}"
            )
    if first:
        yield f"{name} differs in {changed.sum()} of {len(after)} rows. For one, {first}."
