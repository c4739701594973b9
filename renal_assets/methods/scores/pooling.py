"""Pool each biopsy's slides into scores, for every method."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from renal_assets.features import numbered
from renal_assets.methods.common.cluster_names import names_in_use
from renal_assets.methods.scores.inputs import Key, biopsies
from renal_assets.methods.scores.outputs import BIOPSY, FEATURE, FEATURES, QUANTILES, SCORES
from renal_assets.methods.scores.quantiles import artefacts_of, quantile_rows
from renal_assets.methods.structures.outputs import Structures
from renal_assets.results.bundles import bundled
from renal_assets.results.snapshot import Snapshot
from renal_assets.results.store import Receipt
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.steps.step_list import StepList
from renal_assets.study.names import Name


def pool_scores(steps: StepList, state: StudyState, folder: Path) -> Receipt:
    pooled, artefacts = biopsies(steps, state), {s: artefacts_of(state, s) for s in state.stains}
    left_out = {key: artefacts[key[2]] + withheld for key, (_, withheld) in pooled.items()}

    def pool(keys: list[Key]) -> pa.Table:
        rows = []
        for key in keys:
            (patient, biopsy, stain, asset), slides = key, pooled[key][0]
            scoring = steps.scorings[asset]
            estimates, count = scoring.pool(slides, left_out[key])
            shared: dict[str, Any] = {"patient_id": patient or None, "biopsy_id": biopsy}
            shared |= {"stain": stain, "method": scoring.method, "n": count}
            shared["model_id"] = state.stains[stain].models[scoring.model].model_id
            shared["source"] = _source(slides) if scoring.from_glomeruli else None
            rows += [
                shared | {"feature": name, "score": score, "ci_low": low, "ci_high": high}
                for name, (score, low, high) in estimates.items()
            ]
        return SCORES.of_rows(rows)

    members = {
        key: (
            steps.assets["patient_scores"].version,
            left_out[key],
            [slide.fingerprints[key[3]] for slide in slides],
        )
        for key, (slides, _) in pooled.items()
    }
    scores = pa.concat_tables(bundled(state.store, "scores", members, pool))
    scores = scores.sort_by([(key, "ascending") for key in (*BIOPSY, "stain")])
    SCORES.save(folder, scores)
    FEATURES.write_rows(folder, _features(state, scores, steps.scoring_methods))
    QUANTILES.write_rows(folder, quantile_rows(state))
    return Receipt(facts={"n_biopsies": len({k[:2] for k in pooled}), "n_rows": len(scores)})


def _features(state: StudyState, scores: pa.Table, methods: list[str]) -> list[dict[str, Any]]:
    """Those that some biopsy has, and the words that are left out as artefacts."""
    rows = scores.group_by(["model_id", *FEATURE], use_threads=False).aggregate([]).to_pylist()
    for stain in state.stains:
        names = names_in_use(state, stain)
        for model_id, own in names.items():
            shared = {"model_id": model_id, "stain": stain, "method": "words"}
            known = [
                numbered("word", i) for i in range(state.sets.of(stain).cards[model_id].k or 0)
            ]
            rows += [shared | {"feature": f} for f in own if own[f].artefact and f in known]
        for row in (row for row in rows if row["stain"] == stain):
            row |= names[row["model_id"]].get(row["feature"], Name()).model_dump()

    def place(row: dict[str, Any]) -> tuple[Any, ...]:
        return row["stain"], methods.index(row["method"]), "poly" in row["feature"], row["feature"]

    return sorted(rows, key=place)


def add_percentiles(snapshot: Snapshot) -> None:
    meaning = "Its place, to the nearest 5, in an imported model's own cohort; otherwise NULL."
    snapshot.add_column("scores", "reference_percentile", ("DOUBLE", meaning))
    snapshot.connection.execute(
        "UPDATE scores SET reference_percentile = (SELECT 5 * (count(*) FILTER (q.value < score) "
        "+ count(*) FILTER (q.value = score) / 2) FROM reference_quantiles q WHERE "
        "(q.stain, q.feature) = (scores.stain, scores.feature) HAVING count(*) > 0) "
        "WHERE stain IN (SELECT stain FROM reference_quantiles)"
    )


def _source(slides: Sequence[SlideState]) -> str:
    first, *others = {source for slide in slides for source in Structures.of(slide).sources}
    return "mixed" if others else first


def add_histograms(snapshot: Snapshot) -> None:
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
