"""How much of each score follows the site, the scanner or the slide."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from renal_assets.features import numbered
from renal_assets.methods.clinical.inputs import slide_origins
from renal_assets.methods.clinical.outputs import BATCH_EFFECTS, BatchFlags
from renal_assets.methods.clinical.records import published_clinical
from renal_assets.methods.scores.outputs import FEATURE, SCORES
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.store import Receipt
from renal_assets.statistics.batch import variance_between
from renal_assets.steps.records import ClusterSums
from renal_assets.steps.state import StudyState
from renal_assets.steps.step_list import StepList

Row = dict[str, Any]
_LIMITS = {"site": 0.25, "scanner": 0.25, "slide": 0.5}


def _row(factor: str, counts: Any, sums: Any, squares: Any) -> Iterator[Row]:
    if found := variance_between(counts, sums, squares):
        explained, p = found[0], None if factor == "slide" else found[1]
        flagged = explained >= _LIMITS[factor] and (p is None or p < 0.05)
        sizes = {"n_groups": len(counts), "n": int(counts.sum())}
        yield sizes | {"factor": factor, "explained": explained, "p": p, "flagged": flagged}


def _by_origin(state: StudyState) -> Iterator[Row]:
    """A patient counts once in each group, by the mean of their biopsies."""
    keys = ["patient_id", "biopsy_id", "stain"]
    origins = pd.DataFrame(slide_origins(state), columns=[*keys, "site", "scanner"])
    records = published_clinical(state).records
    stated = {(r.patient_id, r.biopsy_id): r.values.get("site") for r in records}
    origins["site"] = [
        row.site or stated.get((row.patient_id, row.biopsy_id)) or ""
        for row in origins.itertuples()
    ]
    for factor in ("site", "scanner"):
        known = origins[origins[factor] != ""].drop_duplicates([*keys, factor])
        if known[factor].nunique() < 2:
            continue
        scores = SCORES.read(state.result("patient_scores")).to_pandas()
        joined = scores.merge(known.drop_duplicates(keys, keep=False), on=keys)
        means = joined.groupby([*FEATURE, factor, "patient_id"])["score"].mean().to_frame()
        groups = means.assign(square=means["score"] ** 2, n=1).groupby([*FEATURE, factor]).sum()
        for key, own in groups.groupby(list(FEATURE)):
            for row in _row(factor, *own[["n", "score", "square"]].to_numpy().T):
                yield dict(zip(FEATURE, key, strict=True)) | row


def _by_slide(steps: StepList, state: StudyState) -> Iterator[Row]:
    for (asset, scoring), stain in itertools.product(steps.scorings.items(), state.stains):
        slides = [slide for slide in state.slides_of(stain) if asset in slide.receipts]
        if not (slides and scoring.prefix):
            continue
        records = [ClusterSums.of(slide, asset) for slide in slides]
        counts = np.array([own.n_scored for own in records])
        for index, moments in enumerate(np.transpose([(own.sums, own.squares) for own in records])):
            feature = numbered(scoring.prefix, index)
            for row in _row("slide", counts, *moments):
                yield {"stain": stain, "method": scoring.method, "feature": feature} | row


def measure_batches(steps: StepList, state: StudyState, folder: Path) -> Receipt:
    rows = [*_by_origin(state), *_by_slide(steps, state)]
    BATCH_EFFECTS.write_rows(folder, rows)
    flagged = [[row[key] for key in (*FEATURE, "factor")] for row in rows if row["flagged"]]
    return BatchFlags(n_flagged=len(flagged), flagged=flagged).receipt(content=fingerprint(flagged))
