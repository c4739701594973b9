"""How much of each score follows the site, the scanner or the slide."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from renal_assets.methods.clinical.inputs import slide_origins
from renal_assets.methods.clinical.outputs import BATCH_EFFECTS
from renal_assets.methods.clinical.records import published_clinical
from renal_assets.methods.scores.outputs import FEATURE, SCORES, naming
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.store import Receipt
from renal_assets.steps.declarations import Check, CohortStep, SlideAsset, numbered
from renal_assets.steps.state import StudyState

Row = dict[str, Any]
_LIMITS = {"site": 0.25, "scanner": 0.25, "slide": 0.5}


def _row(factor: str, counts: Any, sums: Any, squares: Any) -> Iterator[Row]:
    from renal_assets.statistics.batch import variance_between

    if found := variance_between(counts, sums, squares):
        explained, p = found[0], None if factor == "slide" else found[1]
        flagged = explained >= _LIMITS[factor] and (p is None or p < 0.05)
        sizes = {"n_groups": len(counts), "n": int(counts.sum())}
        yield sizes | {"factor": factor, "explained": explained, "p": p, "flagged": flagged}


def _by_origin(state: StudyState) -> Iterator[Row]:
    """A patient counts once in each group, by the mean of their biopsies."""
    import pandas as pd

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


def batch_effects(assets: Sequence[SlideAsset]) -> CohortStep:
    """The step, for whichever of `assets` score clusters."""

    def by_slide(state: StudyState) -> Iterator[Row]:
        facts = defaultdict(list)
        for asset in assets:
            for slide in state.slides.values():
                if asset.scoring and asset.scoring.prefix and asset.name in slide.receipts:
                    key = slide.entry.details.stain, asset.scoring.method, asset.scoring.prefix
                    facts[key].append(slide.receipts[asset.name].facts)
        for (stain, method, prefix), own in facts.items():
            counts, sums, squares = (
                np.array([one[key] for one in own]) for key in ("n_scored", "sums", "squares")
            )
            for index in range(sums.shape[1]):
                labels = {"stain": stain, "method": method, "feature": numbered(prefix, index)}
                for row in _row("slide", counts, sums[:, index], squares[:, index]):
                    yield labels | row

    def run(state: StudyState, folder: Path) -> Receipt:
        rows = [*_by_origin(state), *by_slide(state)]
        BATCH_EFFECTS.write_rows(folder, rows)
        flagged = [[row[key] for key in (*FEATURE, "factor")] for row in rows if row["flagged"]]
        return Receipt(
            facts={"n_flagged": len(flagged), "flagged": flagged},
            flags=["batch_effect"] if flagged else [],
            content=fingerprint(flagged),
        )

    return CohortStep(
        name="batch_effects",
        description="How much of each score follows the site, the scanner or the slide.",
        group="cohort",
        needs=("patient_scores", "clinical_data"),
        reads=slide_origins,
        run=run,
        tables=(BATCH_EFFECTS,),
        views=(naming("batch_effects"),),
        checks=(Check("no_batch_effect", "batch_effect", "No score follows a batch closely."),),
    )
