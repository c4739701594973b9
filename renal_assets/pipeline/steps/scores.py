"""Pool each biopsy's slides into scores, for every method."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from renal_assets.pipeline.declarations import CohortStep, SlideAsset
from renal_assets.pipeline.state import SlideState, StudyState
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Column, Table
from renal_assets.study.names import Name

if TYPE_CHECKING:
    from renal_assets.results.snapshot import Snapshot

BIOPSY: dict[str, Column] = {
    "patient_id": ("VARCHAR", "The patient; NULL for a slide that slides.csv gives to none."),
    "biopsy_id": ("VARCHAR", "The biopsy. Join on patient_id and biopsy_id together."),
}
FEATURE: dict[str, Column] = {
    "stain": ("VARCHAR", "The stain. Each has its own models, so scores compare only within one."),
    "method": ("VARCHAR", "The method that gave the score."),
    "feature": (
        "VARCHAR",
        "word_NN: a word's share of tiles. poly_xN: a coefficient through those. "
        "cluster_NN: the mean probability of a glomerulus cluster. "
        "patch_NN: the mean number, of a glomerulus's 16 patches, in a patch cluster. "
        "Morphometry's density is per mm², and its area in µm².",
    ),
}
SCORES = Table(
    "scores",
    "A row per biopsy, stain, method and feature. A biopsy with nothing to score has no rows.",
    {
        **BIOPSY,
        **FEATURE,
        "score": ("DOUBLE", "The feature's value, over all of the biopsy's slides of this stain."),
        "ci_low": ("DOUBLE", "Lower 95% limit; NULL where the method gives no interval."),
        "ci_high": ("DOUBLE", "Upper 95% limit; NULL where the method gives no interval."),
        "n": ("INTEGER", "How many tiles or glomeruli the score rests on."),
        "source": (
            "VARCHAR",
            "Of its glomeruli: annotation, crop, detector (unreviewed) or mixed.",
        ),
        "model_id": ("VARCHAR", "The model version. Scores compare only within one."),
    },
)

FEATURES = Table(
    "features",
    "A row per stain and feature. Its CSV, with names filled in, can be saved as names.csv.",
    {
        "model_id": SCORES.columns["model_id"],
        **FEATURE,
        "name": ("VARCHAR", "What names.csv calls the feature."),
        "artefact": ("BOOLEAN", "Whether names.csv leaves this word out of the histograms."),
    },
)


def naming(table: str) -> Callable[["Snapshot"], None]:
    """Adds the features' names to a table last of all, so that a new name reruns nothing."""

    def add_names(snapshot: "Snapshot") -> None:
        snapshot.add_column(table, "name", FEATURES.columns["name"])
        same = " AND ".join(f"{table}.{key} = features.{key}" for key in FEATURE)
        snapshot.connection.execute(
            f"UPDATE {table} SET name = features.name FROM features WHERE {same}"
        )

    return add_names


def patient_scores(assets: Sequence[SlideAsset]) -> CohortStep:
    """The step that pools whichever of `assets` declare a scoring."""
    scorings = {asset.name: asset.scoring for asset in assets if asset.scoring}

    def groups(state: StudyState) -> list[tuple[tuple[str, ...], list[SlideState]]]:
        found: dict[tuple[str, ...], list[SlideState]] = {}
        for slide in state.slides.values():
            row = slide.entry.details
            for name in scorings.keys() & slide.receipts.keys():
                key = row.patient_id or "", row.biopsy_id, row.stain, name
                found.setdefault(key, []).append(slide)
        return sorted(found.items())

    def reads(state: StudyState) -> object:
        results = [
            (key, [s.fingerprints[key[-1]] for s in slides]) for key, slides in groups(state)
        ]
        return results, state.inventory.model_dump(include={"names"})

    def run(state: StudyState, folder: Path) -> Receipt:
        rows, pooled = [], groups(state)
        features: dict[tuple[str, str, str], dict[str, Any]] = {}
        for (patient, biopsy, stain, name), slides in pooled:
            scoring = scorings[name]
            model_id = state.stains[stain].models[scoring.model].model_id
            names = state.inventory.names.get(model_id, {})
            artefacts = [feature for feature, given in names.items() if given.artefact]
            receipts = [slide.receipts[name] for slide in slides]
            scores, count = scoring.pool(receipts, artefacts)
            labels = {"stain": stain, "method": scoring.method, "model_id": model_id}
            source = _source(slides) if scoring.from_glomeruli else None
            shared = {
                "patient_id": patient or None,
                "biopsy_id": biopsy,
                "n": count,
                "source": source,
            }
            rows += [
                labels | shared | {"feature": key, "score": value} for key, value in scores.items()
            ]
            for feature in scoring.pool(receipts, ())[0] if artefacts else scores:
                named = names.get(feature, Name()).model_dump()
                features[stain, name, feature] = labels | {"feature": feature} | named
        SCORES.write_rows(folder, rows)
        order = sorted(features, key=lambda key: (key[0], list(scorings).index(key[1])))
        FEATURES.write_rows(folder, [features[key] for key in order])
        return Receipt(
            facts={"n_biopsies": len({key[:2] for key, _ in pooled}), "n_rows": len(rows)}
        )

    return CohortStep(
        name="patient_scores",
        description="Each biopsy's scores by every method, pooled over its slides of a stain.",
        group="cohort",
        needs=tuple(scorings),
        reads=reads,
        run=run,
        tables=(SCORES, FEATURES),
        views=(_add_histograms, naming("scores")),
    )


def _source(slides: Sequence[SlideState]) -> str:
    first, *others = {source for slide in slides for source in slide.facts["sources"]}
    return "mixed" if others else str(first)


def _add_histograms(snapshot: "Snapshot") -> None:
    found = snapshot.connection.sql(
        "SELECT DISTINCT feature FROM scores WHERE method = 'words' "
        "ORDER BY feature LIKE 'poly%', length(feature), "
        "CASE WHEN feature LIKE 'word%' THEN feature END, feature DESC"
    )
    features = [feature for (feature,) in found.fetchall()]
    keys = ("patient_id", "biopsy_id", "stain", "n", "model_id")
    wide = [f"max(score) FILTER (feature = '{feature}') AS {feature}" for feature in features]
    snapshot.add_view(
        "patient_histograms",
        f"SELECT {', '.join([*keys, *wide])} FROM scores WHERE method = 'words' "
        f"GROUP BY {', '.join(keys)} ORDER BY patient_id, biopsy_id, stain",
        "The word scores with a row per biopsy and stain, and a column per feature.",
        {key: SCORES.columns[key][1] for key in keys}
        | {name: f"The score {name}; NULL if this stain has no such word." for name in features},
    )
