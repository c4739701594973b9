"""Notice results that were damaged or deleted after they were published, so that they are due."""

import bisect
import time
from contextlib import suppress

from filelock import Timeout

from renal_assets.pipeline.catalog import steps_of
from renal_assets.report.site import is_complete
from renal_assets.results.files import write_atomically
from renal_assets.results.fingerprints import checksum
from renal_assets.results.ledger import COHORT, editing_ledger, read_ledger
from renal_assets.results.store import Store
from renal_assets.steps.declarations import CohortStep
from renal_assets.steps.state import StudyState

SECONDS = 0.5


def audit(state: StudyState, seconds: float = SECONDS) -> int:
    """Check results against their checksums for a while, going on where the last audit stopped.

    Returns:
        How many were damaged.
    """
    store, cursor = state.store, state.store.root / "audited"
    if not store.root.exists():
        return 0
    store.sweep()
    results = sorted(
        [(state.fingerprints[name], name) for name in state.receipts]
        + [(s.fingerprints[name], name) for s in state.slides.values() for name in s.receipts]
    )
    last = cursor.read_text(errors="replace") if cursor.exists() else ""
    start, damaged = (
        bisect.bisect(results, (last, "~")),
        _audit_outputs(store, steps_of(state.study).cohort),
    )
    deadline = time.monotonic() + seconds
    for last, asset in results[start:] + results[:start]:
        damaged += not store.is_sound(asset, last, thorough=True)
        if time.monotonic() > deadline:
            write_atomically(cursor, last.encode())
            break
    return damaged


def _audit_outputs(store: Store, steps: list[CohortStep]) -> int:
    """The snapshot and the report, unless they are being written."""
    with suppress(Timeout), store.lock("cohort").acquire(blocking=False):
        ledger, due = read_ledger(store, COHORT), []
        if store.database.exists() and str(checksum(str(store.database))) != ledger.digest:
            due += [step.name for step in steps if step.swaps_snapshot]
        if not is_complete(store):
            due += [step.name for step in steps if step.output]
        if due := [name for name in due if name in ledger.reported]:
            with editing_ledger(store, COHORT) as ledger:
                ledger.reported = {k: v for k, v in ledger.reported.items() if k not in due}
        return len(due)
    return 0
