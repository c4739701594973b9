"""The ladder of models for each outcome and stain, validated."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from renal_assets.methods.clinical.inputs import why_not_external
from renal_assets.methods.clinical.model_rows import Found, model_rows, sizes
from renal_assets.methods.clinical.outcomes import Target, targets
from renal_assets.methods.clinical.patients import Cohort, published_cohort
from renal_assets.methods.clinical.prediction_tables import (
    BY_SITE,
    CROSS_VALIDATION,
    EXTERNAL,
    METRICS,
    OUT_OF_BAG,
    PREDICTION_LOSSES,
    TABLES,
)
from renal_assets.methods.clinical.reference_cohort import ImportedOutcome, imported_outcomes
from renal_assets.methods.scores.quantiles import imported_reference
from renal_assets.results.layout import ALL_STAINS
from renal_assets.results.models import Model
from renal_assets.results.store import Receipt
from renal_assets.statistics.endpoints import Binary
from renal_assets.statistics.prediction import (
    CLINICAL,
    COMBINED,
    HISTOLOGY,
    LOGISTIC,
    TOP_7,
    Validation,
    as_it_is,
    rung,
)
from renal_assets.statistics.variables import NoEstimateError, Row, Variable, add_caution
from renal_assets.steps.state import StudyState
from renal_assets.study.clinical.records import KFRE
from renal_assets.study.settings import Settings

_FLATTERED = "The top 7 were chosen on the patients that they are tested on, which raises the AUC."
_ONLY_A_FOREST = "The gain is over a forest alone, which may flatter it. Export the model again."


def predict_outcomes(state: StudyState, folder: Path) -> Receipt:
    imported = {
        stain: (reference, why_not_external(state, stain))
        for stain in state.stains
        if (reference := imported_reference(state, stain))
    }
    tables = predict(published_cohort(state), state.study.settings, imported)
    for table in TABLES:
        table.save(folder, tables[table.name])
    return Receipt(facts={"n_models": tables[METRICS.name]["reason"].null_count})


def predict(
    cohort: Cohort, settings: Settings, imported: Mapping[str, tuple[Model, str | None]]
) -> dict[str, pa.Table]:
    """`imported` has by stain another cohort's models, and why they cannot be validated here."""
    rows = defaultdict(list)
    for stain, patients in cohort.with_all_stains().items():
        own = targets(patients, settings)
        note = _lacking_stains(cohort, len(patients.patients)) if stain == ALL_STAINS else None
        results = [(target, _fitted_here(target, note)) for target in own]
        if stain in imported:
            reference, refusal = imported[stain]
            results += [
                (o.target, _external(o, refusal)) for o in imported_outcomes(reference, own[0])
            ]
        for target, found in results:
            labels = {"outcome": target.name, "stain": stain}
            for table, row in found:
                rows[table.name].append(row | labels)
    return {table.name: table.of_rows(rows[table.name]) for table in TABLES}


def _fitted_here(target: Target, of_scores: str | None) -> Found:
    shared: Row = {}
    try:
        patients, endpoint = target.known
        shared = sizes(endpoint)
        yield from _losses(target)
        predictor = target.predictor()
    except NoEstimateError as error:
        yield from _refused(shared | {"validation": CROSS_VALIDATION}, error)
        return
    settings, protocols = target.settings, dict[str, Callable[[], Validation]]()
    sites = pd.Series([target.cohort.patients[patient].site for patient in patients.index])
    protocols[CROSS_VALIDATION] = lambda: predictor.cross_validate(settings.prediction.repeats)
    if sites.nunique() > 1:
        protocols[BY_SITE] = lambda: predictor.leave_one_site_out(sites)
    has_forests = settings.prediction.model == "forest" and isinstance(endpoint, Binary)
    if settings.preset == "lee2022" and has_forests:
        protocols[OUT_OF_BAG] = predictor.out_of_bag
    leaks = ", ".join(target.leaks())
    for protocol, validate in protocols.items():
        labels = shared | {"validation": protocol}
        try:
            found = validate()
        except NoEstimateError as error:
            yield from _refused(labels, error)
            continue
        notes: dict[str, Row] = {}
        for name in found.predicted:
            named = predictor.predictors(name)
            cautions = [
                _FLATTERED if (protocol, name) == (OUT_OF_BAG, TOP_7) else None,
                named and leaks and f"Left out, as they would give the outcome away: {leaks}.",
                _imputed(patients, named),
                rung(name) and of_scores,
            ]
            notes[name] = {"predictors": ", ".join(v.label for v in named) or None}
            notes[name]["caution"] = (
                " ".join(own for own in cautions if isinstance(own, str) and own) or None
            )
            notes[name]["model"] = predictor.kind_of(name)
        _add_ready_made(target, found, notes)
        yield from model_rows(target, found, labels, notes)


def _external(outcome: ImportedOutcome, refusal: str | None) -> Found:
    """An imported model, at its own threshold. Nothing is fitted here."""
    target, found, notes = outcome.target, Validation(), dict[str, Row]()
    labels: Row = {"validation": EXTERNAL}
    for name in outcome.facts["sets"]:
        try:
            if refusal:
                raise NoEstimateError(refusal)
            labels |= sizes(target.known[1])
            target.known[1].require(0)
            found.predicted[name], notes[name] = outcome.predict(name)
        except NoEstimateError as error:
            found.reasons[name] = str(error)
    if notes.get(CLINICAL, {}).get("model") == "forest" and CLINICAL + LOGISTIC not in notes:
        for own in (own for name, own in notes.items() if rung(name)):
            add_caution(own, _ONLY_A_FOREST)
    if found.predicted:
        _add_ready_made(target, found, notes)
    yield from model_rows(target, found, labels, notes, outcome.facts.get("prevalence"))


def _add_ready_made(target: Target, found: Validation, notes: dict[str, Row]) -> None:
    patients, endpoint = target.known
    for score in target.ready_made():
        name = f"{score.name} (as it is)"
        try:
            found.predicted[name], caution = as_it_is(patients, score, endpoint)
        except NoEstimateError as error:
            found.reasons[name] = str(error)
            continue
        if score.name in KFRE and (over := (patients["egfr"] >= 60).sum()):
            caution += f" It was made for an eGFR under 60, which {over} patients do not have."
        notes[name] = {
            "predictors": score.name,
            "caution": caution.strip() or None,
            "model": "ready-made",
        }


def _refused(labels: Row, error: NoEstimateError) -> Found:
    for name in (CLINICAL, HISTOLOGY, COMBINED):
        yield METRICS, labels | {"feature_set": name, "reason": str(error)}


def _losses(target: Target) -> Found:
    name, kept = target.variables[0].name, set(target.known[0].index)
    for id_, patient in target.cohort.patients.items():
        if id_ not in kept:
            lacking = next(v.name for v in target.variables if patient.values.get(v.name) is None)
            reason = patient.gaps.get(name, f"No value of {lacking}.")
            yield PREDICTION_LOSSES, {"patient_id": id_, "reason": reason}


def _imputed(patients: pd.DataFrame, variables: list[Variable]) -> str | None:
    counts = {v.name: int(np.sum(patients[v.name].isna())) for v in variables}
    lacking = ", ".join(f"{name} in {count}" for name, count in counts.items() if count)
    return lacking and f"The median stands in for: {lacking}."


def _lacking_stains(cohort: Cohort, everyone: int) -> str | None:
    counts = {name: everyone - len(own.patients) for name, own in cohort.stains.items()}
    lacking = ", ".join(f"{name} in {count}" for name, count in counts.items() if count)
    return lacking and f"Median scores stand in for a missing stain: {lacking}."
