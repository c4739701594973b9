"""The cohort as an asset, and how its patients' scores change between biopsies."""

import datetime as dt
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from renal_assets.methods.clinical.enrolment import Biopsies, Key, by_biopsy, enrol
from renal_assets.methods.clinical.inputs import (
    biopsies_with_slides,
    flagged_biopsies,
    held_stains,
    slide_keys,
    why_unscored,
)
from renal_assets.methods.clinical.outputs import BASELINE, CHANGES, COHORT, PATIENTS
from renal_assets.methods.clinical.patients import FILE
from renal_assets.methods.clinical.records import published_clinical
from renal_assets.methods.scores.outputs import SCORES
from renal_assets.results.fingerprints import bytes_digest
from renal_assets.results.store import Receipt
from renal_assets.statistics.variables import Row
from renal_assets.steps.state import StudyState
from renal_assets.study.clinical.records import ClinicalData

Scores = Mapping[Key, list[Row]]


def enrol_patients(state: StudyState, folder: Path) -> Receipt:
    data = published_clinical(state)
    scores = by_biopsy(SCORES.read(state.result("patient_scores")).to_pylist())
    sites: dict[Key, set[str]] = defaultdict(set)
    for patient, biopsy, stain, site in slide_keys(state):
        sites[patient, biopsy, stain] |= {site} - {""}
    held = held_stains(state)
    unscored = dict(why_unscored(state)) | {key: held[key[2]] for key in scores if key[2] in held}
    tested = {key: own for key, own in scores.items() if key[2] not in held}
    biopsies = Biopsies(tested, sites, set(flagged_biopsies(state)), unscored)
    cohort, tables = enrol(data, biopsies, state.study.settings)
    for table in (COHORT, BASELINE, PATIENTS):
        table.save(folder, tables[table.name])
    CHANGES.write_rows(folder, list(_changes(state, data, scores)))
    content = cohort.model_dump_json().encode()
    (folder / FILE).write_bytes(content)
    facts = {f"{name} patients": len(stain.patients) for name, stain in cohort.stains.items()}
    return Receipt(facts=facts, content=bytes_digest(content))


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
