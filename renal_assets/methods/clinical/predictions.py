"""Random forests for each outcome, stain and feature set."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import roc_curve

from renal_assets.methods.clinical.inputs import why_not_external
from renal_assets.methods.clinical.outcomes import Target, targets
from renal_assets.methods.clinical.patients import published_cohort
from renal_assets.methods.clinical.prediction_tables import (
    BY_SITE,
    CROSS_VALIDATION,
    EXTERNAL,
    IMPORTANCE,
    METRICS,
    OUT_OF_BAG,
    PREDICTIONS,
    ROC,
    TABLES,
)
from renal_assets.methods.clinical.reference_cohort import ImportedOutcome, imported_outcomes
from renal_assets.methods.scores.quantiles import imported_reference
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Table
from renal_assets.statistics.prediction import FEATURE_SETS, MIN_PER_CLASS, Validation, metrics
from renal_assets.statistics.roc import auc
from renal_assets.statistics.variables import NoEstimateError
from renal_assets.steps.state import StudyState

Row = dict[str, Any]
_FLATTERED = "The top 7 were chosen on the patients that they are tested on, which raises the AUC."


def _predict(target: Target) -> Iterator[tuple[Table, Row]]:
    cohort, settings, shared = target.cohort, target.settings, {}
    protocols: dict[str, Callable[[], Validation]] = {}
    try:
        truth = target.truth(cohort.clinical())
        clinical, leaks = target.predictors(list(truth.index))
        shared = {"n": len(truth), "n_cases": int(truth.sum())}
        predictor = target.predictor(truth)
    except NoEstimateError as error:
        for name in FEATURE_SETS:
            labels = {"feature_set": name, "validation": CROSS_VALIDATION}
            yield METRICS, shared | labels | {"reason": str(error)}
        return
    sites = pd.Series([cohort.patients[patient].site for patient in truth.index])
    protocols[CROSS_VALIDATION] = lambda: predictor.cross_validate(settings.prediction.repeats)
    if sites.nunique() > 1:
        protocols[BY_SITE] = lambda: predictor.leave_one_site_out(sites)
    if settings.preset == "lee2022":
        protocols[OUT_OF_BAG] = predictor.out_of_bag
    offered = {"predictors": ", ".join(variable.name for variable in clinical) or None}
    leaked = (
        f"Left out, as they would give the outcome away: {', '.join(leaks)}." if leaks else None
    )
    for protocol, validate in protocols.items():
        try:
            found = validate()
            reasons = found.reasons
        except NoEstimateError as error:
            reasons = dict.fromkeys(FEATURE_SETS, str(error))
        for name in FEATURE_SETS:
            labels = {"feature_set": name, "validation": protocol}
            row = shared | labels | ({} if name == "histology" else offered | {"caution": leaked})
            if name in reasons:
                yield METRICS, row | {"reason": reasons[name]}
                continue
            if (protocol, name) == (OUT_OF_BAG, "top7"):
                row["caution"] = " ".join(filter(None, [_FLATTERED, leaked]))
            for table, details in _details(target, truth, found, name):
                yield table, details | (row if table is METRICS else labels)


def _validate(outcome: ImportedOutcome, refusal: str | None) -> Iterator[tuple[Table, Row]]:
    """An imported model's forests, at its own threshold. Nothing is fitted here."""
    target, found = outcome.target, Validation()
    for name in outcome.facts["sets"]:
        labels, shared = {"feature_set": name, "validation": EXTERNAL}, {}
        try:
            if refusal:
                raise NoEstimateError(refusal)
            truth = target.truth(patients := target.patients())
            shared = {"n": len(truth), "n_cases": int(truth.sum())}
            if min(truth.sum(), (~truth).sum()) < MIN_PER_CLASS:
                raise NoEstimateError(
                    f"A validation needs {MIN_PER_CLASS} patients with the outcome, "
                    f"and {MIN_PER_CLASS} without."
                )
            found.probabilities[name], caution = outcome.predict(name, patients.loc[truth.index])
        except NoEstimateError as error:
            yield METRICS, labels | shared | {"reason": str(error)}
            continue
        clinical = [n for n, *_ in outcome.facts["sets"][name] if ":" not in n]
        row = labels | shared | {"caution": caution, "predictors": ", ".join(clinical) or None}
        for table, details in _details(target, truth, found, name, outcome.facts["prevalence"]):
            yield table, details | (row if table is METRICS else labels)


def _details(
    target: Target,
    truth: pd.Series,
    found: Validation,
    name: str,
    threshold: float | None = None,
) -> Iterator[tuple[Table, Row]]:
    observed, probabilities = truth.to_numpy(bool), found.probabilities[name]
    baseline = found.comparator(observed, name)
    row, clean = (
        metrics(observed, probabilities, baseline, threshold),
        ~truth.index.isin(target.cohort.flagged()),
    )
    if not clean.all():
        row["n_unflagged"] = int(clean.sum())
        if min(observed[clean].sum(), (~observed[clean]).sum()) >= MIN_PER_CLASS:
            row["auc_unflagged"] = auc(observed[clean], probabilities[clean]).estimate
    yield METRICS, row
    for patient, case, probability in zip(truth.index, observed, probabilities, strict=True):
        who = {"patient_id": patient, "biopsy_id": target.cohort.patients[patient].biopsy_id}
        yield PREDICTIONS, who | {"observed": bool(case), "probability": probability}
    for row in found.importances.get(name, ()):
        method, _, feature = row["feature"].rpartition(":")
        yield IMPORTANCE, row | {"method": method or "clinical", "feature": feature}
    for false, true, threshold in zip(*roc_curve(observed, probabilities), strict=True):
        yield ROC, {"threshold": threshold, "sensitivity": true, "specificity": 1 - false}


def predict_outcomes(state: StudyState, folder: Path) -> Receipt:
    rows = defaultdict(list)
    for stain, cohort in published_cohort(state).stains.items():
        own = targets(cohort, state.study.settings)
        results = [(target, _predict(target)) for target in own]
        if reference := imported_reference(state, stain):
            refusal = why_not_external(state, stain)
            results += [
                (o.target, _validate(o, refusal)) for o in imported_outcomes(reference, own[0])
            ]
        for target, found in results:
            for table, row in found:
                rows[table.name].append(row | {"outcome": target.name, "stain": stain})
    for table in TABLES:
        table.write_rows(folder, rows[table.name])
    return Receipt(facts={"n_models": sum("auc" in row for row in rows[METRICS.name])})
