"""Who is in the statistics, what they are like, and how their scores change."""

import datetime as dt
import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from renal_assets.methods.clinical.inputs import (
    ODD,
    biopsies_with_slides,
    flagged_biopsies,
    slide_keys,
)
from renal_assets.methods.clinical.outputs import BASELINE, CHANGES, COHORT
from renal_assets.methods.clinical.patients import FILE, Cohort, Patient, StainCohort
from renal_assets.methods.clinical.records import published_clinical
from renal_assets.methods.scores.outputs import SCORES
from renal_assets.methods.structures.outputs import NO_CORTEX
from renal_assets.results.fingerprints import bytes_digest
from renal_assets.results.store import Receipt
from renal_assets.statistics.descriptives import describe
from renal_assets.steps.state import StudyState
from renal_assets.study.clinical.records import ClinicalData

Row = dict[str, Any]
Scores = dict[tuple[str, str, str], list[Row]]
"""Rows of scores by patient, biopsy and stain."""
_NOT_SCORED = "The index biopsy has no scored slide of this stain."
_NO_CORTEX = "No kidney cortex was found in the biopsy (no_cortex). Outline it, if it has some."


def enrol_patients(state: StudyState, folder: Path) -> Receipt:
    data, scores = published_clinical(state), defaultdict(list)
    for row in SCORES.read(state.result("patient_scores")).to_pylist():
        scores[row["patient_id"], row["biopsy_id"], row["stain"]].append(row)
    cohort = Cohort()
    COHORT.write_rows(folder, list(_enrol(cohort, state, data, scores)))
    CHANGES.write_rows(folder, list(_changes(state, data, scores)))
    baseline: list[Row] = []
    for name, stain in cohort.stains.items():
        baseline += [row | {"stain": name} for row in describe(stain.clinical(), stain.variables())]
    BASELINE.write_rows(folder, baseline)
    content = cohort.model_dump_json().encode()
    (folder / FILE).write_bytes(content)
    facts = {f"{name} patients": len(stain.patients) for name, stain in cohort.stains.items()}
    return Receipt(facts=facts, content=bytes_digest(content))


def _enrol(cohort: Cohort, state: StudyState, data: ClinicalData, scores: Scores) -> Iterator[Row]:
    """Fill `cohort`, and give the rows that say who is in it."""
    index = {record.patient_id: record for record in data.records if record.is_index}
    tested = [name for name, column in data.columns.items() if column.kind not in ("date", "text")]
    sites: dict[tuple[str, str, str], set[str]] = defaultdict(set)
    stains, flagged = set(), set(flagged_biopsies(state, ODD))
    no_cortex = set(flagged_biopsies(state, {NO_CORTEX}))
    only_without_cortex = {key[::2] for key in no_cortex} - {key[::2] for key in scores}
    for patient, biopsy, stain, site in slide_keys(state):
        sites[patient, biopsy, stain] |= {site} - {""}
        if patient:
            stains.add((patient, stain))
        else:
            reason = "slides.csv gives this slide to no patient."
            yield {"biopsy_id": biopsy, "stain": stain, "included": False, "reason": reason}
    for patient, stain in sorted(stains):
        row: Row = {"patient_id": patient, "stain": stain, "included": False}
        if (record := index.get(patient)) is None:
            lacks_cortex = (patient, stain) in only_without_cortex
            yield row | {"reason": f"{_NO_CORTEX} " * lacks_cortex + data.left_out[patient]}
            continue
        key, row["biopsy_id"] = (patient, record.biopsy_id or "", stain), record.biopsy_id
        if key not in scores:
            yield row | {"reason": _NO_CORTEX if key in no_cortex else _NOT_SCORED}
            continue
        own = cohort.stains.setdefault(stain, StainCohort(columns=data.columns))
        values: dict[str, Any] = record.values
        by_method: dict[str, dict[str, float]] = {}
        for score in scores[key]:
            by_method.setdefault(score["method"], {})[score["feature"]] = score["score"]
            if score["source"]:
                own.sourced = sorted({*own.sourced, score["method"]})
            own.model_ids[score["method"]] = score["model_id"]
        own.patients[patient] = Patient(
            biopsy_id=key[1],
            site=" + ".join(sorted(sites[key])) or values.get("site"),
            values={name: values.get(name) for name in tested},
            source=next(filter(None, (score["source"] for score in scores[key])), None),
            flagged=key in flagged,
            holds=record.holds,
            scores=by_method,
        )
        yield row | {"included": True, "flagged": key in flagged}
    with_slides = {patient for patient, _ in stains}
    for patient in sorted({record.patient_id for record in data.records} - with_slides):
        yield {"patient_id": patient, "included": False, "reason": "The patient has no slide."}


def _changes(state: StudyState, data: ClinicalData, scores: Scores) -> Iterator[Row]:
    dates, biopsies = biopsies_with_slides(state), defaultdict(list)
    for record in data.records:
        if record.has_slides and (date := record.values.get("biopsy_date")):
            dates[record.patient_id][record.biopsy_id or ""] = dt.date.fromisoformat(str(date))
    for patient, biopsy, stain in scores:
        if patient is not None:
            biopsies[patient, stain].append(biopsy)
    for (patient, stain), own in biopsies.items():
        shared = {"patient_id": patient, "stain": stain}
        days = {date.toordinal(): biopsy for biopsy in own if (date := dates[patient][biopsy])}
        if len(days) < len(own) > 1:
            yield shared | {"reason": "The biopsies' order is not known. Give each its own date."}
            continue
        for (start, earlier), (end, later) in itertools.pairwise(sorted(days.items())):
            before = {
                (r["method"], r["feature"]): r["score"] for r in scores[patient, earlier, stain]
            }
            pair = shared | {"from_biopsy": earlier, "to_biopsy": later, "days": end - start}
            for row in scores[patient, later, stain]:
                if (first := before.get((row["method"], row["feature"]))) is not None:
                    values = {
                        "from_score": first,
                        "to_score": row["score"],
                        "change": row["score"] - first,
                    }
                    yield pair | {"method": row["method"], "feature": row["feature"]} | values
