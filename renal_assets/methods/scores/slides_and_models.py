"""The rows of the tables of slides and models."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from renal_assets.methods.scores.outputs import CLUSTER_MATCHES, MODELS, SEGMENTER_METRICS, SLIDES
from renal_assets.methods.slides.outputs import Scan
from renal_assets.methods.structures.outputs import Region, Structures
from renal_assets.methods.words.outputs import TileCounts, WordCounts
from renal_assets.results.store import Receipt
from renal_assets.steps.declarations import REFERENCE_COHORT
from renal_assets.steps.records import computed_on, drift_of
from renal_assets.steps.state import StudyState
from renal_assets.steps.step_list import StepList


def duplicates(state: StudyState) -> list[str]:
    scanned = [slide for slide in state.slides.values() if "slide_scan" in slide.receipts]
    copies = Counter(slide.digest for slide in scanned)
    return [slide.slide_id for slide in scanned if copies[slide.digest] > 1]


def without_patient(state: StudyState) -> list[str]:
    rows = {name: entry.details for name, entry in state.inventory.slides.items()}
    return [name for name, row in rows.items() if row.patient_id is None and not row.exclude]


def slide_rows(steps: StepList, state: StudyState) -> list[dict[str, Any]]:
    """The rows of the slides table."""
    rows, flagged = [], {"duplicate": {*duplicates(state)}, "no_patient": {*without_patient(state)}}
    flagged["two_patients"] = state.disputed()
    for name, slide in state.slides.items():
        row = slide.entry.details.model_dump(exclude={"exclude", "awaits_row"})
        row |= {"slide_id": name, "path": slide.entry.path, "status": slide.status}
        row |= {"error": slide.error, "drift": drift_of(slide)}
        row |= {"review_version": slide.entry.review_version, "exclusion": slide.entry.exclusion}
        row["reviewed_by"] = slide.entry.review.reviewed_by if slide.entry.review else None
        row["computed_on"] = "; ".join(computed_on(slide)) or None
        row["flags"] = ", ".join(slide.flags + [f for f in flagged if name in flagged[f]]) or None
        if scan := Scan.if_any(slide):
            row |= scan.model_dump(include={"mpp", "tissue_mm2", "blurred_share"})
            row["scanner"] = row["scanner"] or scan.scanner
        row["n_glomeruli"] = Structures.reading(lambda found: found.n_glomeruli)(slide)
        row["region"] = Region.reading(lambda found: found.region)(slide)
        row["n_tiles"] = WordCounts.reading(lambda words: words.n_scored)(slide)
        for asset in (asset for asset in steps.slide_assets if asset.name in slide.receipts):
            for column, store in asset.stores.items():
                row[column] = f"results/steps/{asset.name}/{slide.fingerprints[asset.name]}/{store}"
        if tiles := TileCounts.if_any(slide):
            row |= {"n_damaged_tiles": tiles.n_damaged, "bytes_per_tile": tiles.bytes_per_tile}
            row |= {"tile_store": None} if tiles.kept == "none" else {}
        rows.append(row)
    return rows


def model_rows(state: StudyState) -> list[dict[str, Any]]:
    rows = []
    for name, models in sorted(state.sets.stains.items()):
        in_use = [models.pinned.get(REFERENCE_COHORT)]
        in_use += state.stains[name].model_ids().values() if name in state.stains else ()
        for card in models.cards.values():
            extra = {
                "stain": name,
                "active": card.model_id in in_use,
                "settings": json.dumps(card.settings),
                "metrics": json.dumps(card.metrics),
            }
            extra |= {
                key: card.metrics.get(key) for key in ("seed_ari", "resample_ari", "slide_ami")
            }
            rows.append(card.model_dump(exclude={"links", "names", "format", "awaited"}) | extra)
    return rows


def _segmenter_rows(state: StudyState) -> list[dict[str, Any]]:
    rows: dict[tuple[str, ...], dict[str, Any]] = {}
    for stain, models in sorted(state.sets.stains.items()):
        for card in (card for card in models.cards.values() if card.kind == "segmenter"):
            for name, value in card.metrics.items():
                structure, _, measure = name.partition(" ")
                row = {"model_id": card.model_id, "stain": stain, "structure": structure}
                if measure:
                    rows.setdefault(tuple(row.values()), row)[measure] = value
    return list(rows.values())


def write_tables(steps: StepList, state: StudyState, folder: Path) -> Receipt:
    SLIDES.write_rows(folder, slide_rows(steps, state))
    MODELS.write_rows(folder, model_rows(state))
    matches = [
        link.model_dump() | {"model_id": card.model_id, "stain": stain}
        for stain, models in sorted(state.sets.stains.items())
        for card in models.cards.values()
        for link in card.links
    ]
    CLUSTER_MATCHES.write_rows(folder, matches)
    SEGMENTER_METRICS.write_rows(folder, _segmenter_rows(state))
    statuses = Counter(slide.status for slide in state.slides.values())
    facts = {f"slides_{status}": count for status, count in sorted(statuses.items())}
    return Receipt(facts=facts, content="the statistics come after these tables, but read none")
