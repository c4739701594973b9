"""The tables of slides and models, and the snapshot that publishes the scores."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from renal_assets.pipeline.declarations import REFERENCE_COHORT, CohortStep
from renal_assets.pipeline.state import StudyState
from renal_assets.pipeline.steps.batches import scanner_of
from renal_assets.pipeline.steps.scores import BIOPSY, FEATURE
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Table

SLIDES = Table(
    "slides",
    "A row per slide in the study's folder.",
    {
        "slide_id": ("VARCHAR", "The file's name without its extension."),
        **BIOPSY,
        "biopsy_date": ("DATE", "From slides.csv."),
        "stain": FEATURE["stain"],
        "site": ("VARCHAR", "The lab or centre, from slides.csv."),
        "scanner": ("VARCHAR", "From slides.csv, or else as the file states it."),
        "mpp": ("DOUBLE", "Microns per level-0 pixel, in x."),
        "status": ("VARCHAR", "ok, failed, excluded or pending."),
        "error": ("VARCHAR", "Why the slide failed, and what to do."),
        "flags": ("VARCHAR", "Doubts, separated by commas; NULL if none. Flagged slides count."),
        "region": (
            "VARCHAR",
            "Where tiles count: cortex (as outlined), detected cortex or tissue. With a format-1 "
            "detector, estimated cortex.",
        ),
        "n_tiles": ("INTEGER", "How many tiles count."),
        "n_damaged_tiles": (
            "INTEGER",
            "How many were left out, since their image data is corrupt.",
        ),
        "bytes_per_tile": ("INTEGER", "What a stored tile takes on the disk."),
        "n_glomeruli": ("INTEGER", "How many glomeruli there are, in all sections."),
        "tissue_mm2": ("DOUBLE", "The area of all tissue, in square millimetres."),
        "blurred_share": ("DOUBLE", "The share of sampled tissue that is out of focus."),
        "drift": ("DOUBLE", "How unlike its models' slides it is. Over 1 is flagged unlike_model."),
        "path": ("VARCHAR", "The slide's file, from the study's folder."),
        "tile_store": ("VARCHAR", "The Zarr array of normalized tiles, from the study's folder."),
        "crop_store": ("VARCHAR", "The Zarr array of normalized glomeruli, likewise."),
        "embedding_store": ("VARCHAR", "The Zarr array of embeddings, from the study's folder."),
    },
)
MODELS = Table(
    "models",
    "A row per model version and stain. Old versions stay.",
    {
        "model_id": ("VARCHAR", "The hash of the model's file."),
        "kind": ("VARCHAR", "The asset that fitted it, which is its folder under models/."),
        "stain": FEATURE["stain"],
        "active": ("BOOLEAN", "Whether these tables were made with it."),
        "provisional": ("BOOLEAN", "Fitted on under 20 slides, so refitted as the study grows."),
        "n_slides": ("INTEGER", "How many slides it was fitted on."),
        "k": ("INTEGER", "The number of clusters, if it has any."),
        "imported": ("BOOLEAN", "Whether it came from another study's file."),
        "seed_ari": ("DOUBLE", "Adjusted Rand index between fits with other seeds; 1 is the same."),
        "resample_ari": ("DOUBLE", "The same between fits that each lack a fifth of the patients."),
        "slide_ami": ("DOUBLE", "Adjusted mutual information of cluster and slide; 0 is none."),
        "metrics": ("VARCHAR", "What the fit measured, such as its held-out AUROC, as JSON."),
        "settings": ("VARCHAR", "The settings that it depends on, as JSON."),
        "fitted_at": ("TIMESTAMP", "When it was fitted, in UTC."),
        "software": ("VARCHAR", "The versions that fitted it."),
    },
)
CLUSTER_MATCHES = Table(
    "cluster_matches",
    "After a refit: a row per old and new cluster that share a twentieth of either's images.",
    {
        "model_id": MODELS.columns["model_id"],
        "stain": FEATURE["stain"],
        "feature": ("VARCHAR", "The new word or cluster."),
        "previous_model_id": ("VARCHAR", "The model that it replaced."),
        "previous_feature": ("VARCHAR", "The old word or cluster."),
        "share_of_previous": ("DOUBLE", "The share of the old one's images that the new one has."),
        "share_of_new": ("DOUBLE", "The share of the new one's images that the old one has."),
        "matched": ("BOOLEAN", "Both hold 60% of what either holds, so the name carries over."),
    },
)
SEGMENTER_METRICS = Table(
    "segmenter_metrics",
    "A row per taught segmenter and structure, on the patients left out of its training.",
    {
        "model_id": MODELS.columns["model_id"],
        "stain": FEATURE["stain"],
        "structure": ("VARCHAR", "By area; or detection: whole glomeruli, matched at IoU 0.5."),
        "accuracy": ("DOUBLE", "The share of what was drawn that was found."),
        "iou": ("DOUBLE", "Intersection over union."),
        "dice": ("DOUBLE", "Dice's coefficient; for detection, F1."),
    },
)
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


def _model_rows(state: StudyState) -> list[dict[str, Any]]:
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


def _run(state: StudyState, folder: Path) -> Receipt:
    SLIDES.write_rows(folder, slide_rows(state))
    MODELS.write_rows(folder, _model_rows(state))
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


SCORE_TABLES = CohortStep(
    name="score_tables",
    description="results/renal.duckdb, swapped in whole: slides, tiles, scores, clinical, models.",
    group="cohort",
    needs=(
        "serial_sections",
        "patient_scores",
        "clinical_data",
        "analysis_cohort",
        "batch_effects",
    ),
    reads=lambda state: (
        slide_rows(state),
        _model_rows(state),
        [slide.fingerprints for slide in state.slides.values()],
    ),
    run=_run,
    version=2,
    tables=(SLIDES, MODELS, CLUSTER_MATCHES, SEGMENTER_METRICS),
    swaps_snapshot=True,
)
