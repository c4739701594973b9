"""Pool each biopsy's slides into scores, for every method."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from renal_assets.methods.common.cluster_names import names_in_use
from renal_assets.methods.scores.outputs import BIOPSY, FEATURE, FEATURES, QUANTILES, SCORES, naming
from renal_assets.methods.scores.quantiles import quantile_rows
from renal_assets.results.store import Receipt
from renal_assets.steps.declarations import REFERENCE_COHORT, CohortStep, SlideAsset, numbered
from renal_assets.steps.state import SlideState, StudyState
from renal_assets.study.names import Name

if TYPE_CHECKING:
    import pyarrow as pa

    from renal_assets.results.snapshot import Snapshot

Key = tuple[str, str, str, str]
"""Patient, biopsy, stain and asset."""
_VERSION = 2


def patient_scores(assets: Sequence[SlideAsset]) -> CohortStep:
    """The step that pools whichever of `assets` declare a scoring."""
    scorings = {asset.name: asset.scoring for asset in assets if asset.scoring}

    def groups(state: StudyState) -> dict[Key, list[SlideState]]:
        found: dict[Key, list[SlideState]] = {}
        for slide in state.slides.values():
            row = slide.entry.details
            for name in scorings.keys() & slide.receipts.keys():
                key = row.patient_id or "", row.biopsy_id, row.stain, name
                found.setdefault(key, []).append(slide)
        return dict(sorted(found.items()))

    def withheld(state: StudyState, pooled: dict[Key, list[SlideState]]) -> dict[Key, list[str]]:
        rules = {name: own.withheld(state) for name, own in scorings.items() if own.withheld}
        return {key: rules[key[-1]](pooled[key]) if key[-1] in rules else [] for key in pooled}

    def reads(state: StudyState) -> object:
        pooled = groups(state)
        results = [
            (key, [s.fingerprints[key[-1]] for s in pooled[key]], features)
            for key, features in withheld(state, pooled).items()
        ]
        held = [models.held.get(REFERENCE_COHORT) for models in state.sets.stains.values()]
        return results, {stain: _dumped(names_in_use(state, stain)) for stain in state.stains}, held

    def run(state: StudyState, folder: Path) -> Receipt:
        import pyarrow as pa

        from renal_assets.results.bundles import bundled

        pooled, names = groups(state), {stain: names_in_use(state, stain) for stain in state.stains}
        artefacts = {
            stain: [f for own in models.values() for f, name in own.items() if name.artefact]
            for stain, models in names.items()
        }

        left_out = {key: artefacts[key[2]] + own for key, own in withheld(state, pooled).items()}

        def pool(keys: list[Key]) -> pa.Table:
            rows = []
            for key in keys:
                (patient, biopsy, stain, asset), slides = key, pooled[key]
                scoring = scorings[asset]
                estimates, count = scoring.pool(slides, left_out[key])
                shared: dict[str, Any] = {
                    "patient_id": patient or None,
                    "biopsy_id": biopsy,
                    "stain": stain,
                }
                shared |= {"method": scoring.method, "n": count}
                shared["model_id"] = state.stains[stain].models[scoring.model].model_id
                shared["source"] = _source(slides) if scoring.from_glomeruli else None
                rows += [
                    shared | {"feature": name, "score": score, "ci_low": low, "ci_high": high}
                    for name, (score, low, high) in estimates.items()
                ]
            return SCORES.of_rows(rows)

        members = {
            key: (_VERSION, left_out[key], [s.fingerprints[key[3]] for s in slides])
            for key, slides in pooled.items()
        }
        scores = pa.concat_tables(bundled(state.store, "scores", members, pool))
        scores = scores.sort_by([(key, "ascending") for key in (*BIOPSY, "stain")])
        SCORES.save(folder, scores)
        methods = [scoring.method for scoring in scorings.values()]
        FEATURES.write_rows(folder, _features(state, scores, methods))
        QUANTILES.write_rows(folder, quantile_rows(state))
        return Receipt(facts={"n_biopsies": len({k[:2] for k in pooled}), "n_rows": len(scores)})

    return CohortStep(
        name="patient_scores",
        description="Each biopsy's scores by every method, pooled over its slides of a stain.",
        group="cohort",
        needs=tuple(scorings),
        reads=reads,
        run=run,
        version=_VERSION,
        tables=(SCORES, FEATURES, QUANTILES),
        views=(_add_histograms, naming("scores"), _add_percentiles),
    )


def _dumped(names: dict[str, dict[str, Name]]) -> object:
    return {m: {f: name.model_dump() for f, name in own.items()} for m, own in names.items()}


def _features(state: StudyState, scores: "pa.Table", methods: list[str]) -> list[dict[str, Any]]:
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


def _add_percentiles(snapshot: "Snapshot") -> None:
    meaning = "Its place, to the nearest 5, in an imported model's own cohort; otherwise NULL."
    snapshot.add_column("scores", "reference_percentile", ("DOUBLE", meaning))
    snapshot.connection.execute(
        "UPDATE scores SET reference_percentile = (SELECT 5 * (count(*) FILTER (q.value < score) "
        "+ count(*) FILTER (q.value = score) / 2) FROM reference_quantiles q WHERE "
        "(q.stain, q.feature) = (scores.stain, scores.feature) HAVING count(*) > 0) "
        "WHERE stain IN (SELECT stain FROM reference_quantiles)"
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
