"""The rows of the tables of slides and models."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from renal_assets.methods.scores.outputs import CLUSTER_MATCHES, MODELS, SEGMENTER_METRICS, SLIDES
from renal_assets.methods.slides.outputs import scanner_of
from renal_assets.results.store import Receipt
from renal_assets.steps.declarations import REFERENCE_COHORT
from renal_assets.steps.state import StudyState

_STORES = {
    "tile_store": ("normalized_tiles", "tiles.zarr"),
    "crop_store": ("glomerulus_crops", "tiles.zarr"),
    "embedding_store": ("tile_embeddings", "embeddings.zarr"),
}


def slide_rows(state: StudyState) -> list[dict[str, Any]]:
    """The rows of the slides table."""
    copies = Counter(
        slide.digest for slide in state.slides.values() if "slide_scan" in slide.receipts
    )
    rows = []
    for slide in state.slides.values():
        details, facts = slide.entry.details, slide.facts
        flags = [*slide.flags]
        if slide.status != "excluded":
            flags += ["duplicate"] if copies[slide.digest] > 1 else []
            flags += ["no_patient"] if details.patient_id is None else []
        row = details.model_dump(exclude={"exclude"})
        row |= {
            key: facts[key]
            for key in ("mpp", "tissue_mm2", "blurred_share", "n_glomeruli", "region")
            if key in facts
        }
        drifts = [r.facts["drift"] for r in slide.receipts.values() if "drift" in r.facts]
        row |= {"scanner": scanner_of(slide), "drift": max(drifts, default=None)}
        row |= {
            "n_damaged_tiles": facts.get("n_damaged"),
            "bytes_per_tile": facts.get("bytes_per_tile"),
        }
        row["n_tiles"] = facts["n_tiles"] if "tile_words" in slide.receipts else None
        for column, (asset, name) in _STORES.items():
            if asset in slide.receipts and (column, facts.get("kept")) != ("tile_store", "none"):
                row[column] = f"results/steps/{asset}/{slide.fingerprints[asset]}/{name}"
        row |= {"slide_id": slide.slide_id, "path": slide.entry.path, "status": slide.status}
        rows.append(row | {"error": slide.error, "flags": ", ".join(dict.fromkeys(flags)) or None})
    return rows


def model_rows(state: StudyState) -> list[dict[str, Any]]:
    rows = []
    for name, models in sorted(state.sets.stains.items()):
        in_use = [models.held.get(REFERENCE_COHORT)]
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
            rows.append(card.model_dump(exclude={"links", "names", "format"}) | extra)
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


def write_tables(state: StudyState, folder: Path) -> Receipt:
    SLIDES.write_rows(folder, slide_rows(state))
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
