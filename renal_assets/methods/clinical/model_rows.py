"""A validation's predictions, as rows of the tables."""

from collections.abc import Iterator, Mapping

import numpy as np
from sklearn.metrics import roc_curve

from renal_assets.methods.clinical.outcomes import Target
from renal_assets.methods.clinical.prediction_tables import (
    CALIBRATION,
    IMPORTANCE,
    METRICS,
    PREDICTIONS,
    ROC,
)
from renal_assets.results.tables import Table
from renal_assets.statistics.design import COMPETING
from renal_assets.statistics.endpoints import Binary, Censored, Continuous, Endpoint, Predicted
from renal_assets.statistics.performance import calibration, gains, performance
from renal_assets.statistics.prediction import HISTOLOGY, Validation, rung
from renal_assets.statistics.variables import HELD, NoEstimateError, Row, add_caution
from renal_assets.study.analysis_settings import TimeToEvent

Found = Iterator[tuple[Table, Row]]


def sizes(endpoint: Endpoint) -> Row:
    cases = None if isinstance(endpoint, Continuous) else int(endpoint.strata().sum())
    return {"n": len(endpoint), "n_cases": cases}


def model_rows(
    target: Target,
    found: Validation,
    shared: Row,
    notes: Mapping[str, Row],
    threshold: float | None = None,
) -> Found:
    """`shared` goes into every row of metrics, and `notes` into that of their feature set."""
    for name in sorted([*found.predicted, *found.reasons], key=rung):
        labels = {"feature_set": name, "validation": shared["validation"]}
        if name in found.reasons:
            yield METRICS, shared | labels | {"reason": found.reasons[name]}
            continue
        endpoint, predicted = target.known[1], found.predicted[name]
        row = shared | labels | notes[name] | performance(endpoint, predicted, threshold)
        row |= _gains(endpoint, found, name) | _unflagged(target, predicted)
        if isinstance(endpoint, Censored) and "auc" not in row:
            too_few = "Under 5 patients have the event by the horizon, or are followed beyond it."
            add_caution(row, too_few)
        if isinstance(target.rule, TimeToEvent):
            row["time_unit"] = target.rule.time_unit()
        yield METRICS, row
        for table, details in _details(target, predicted, found.importances.get(name, [])):
            yield table, details | labels


def _gains(endpoint: Endpoint, found: Validation, name: str) -> Row:
    """None is given while a simpler model is held up, as that one might be the best."""
    level = min(rung(name), 1) if name == HISTOLOGY else rung(name)
    waiting = [
        own for own, why in found.reasons.items() if rung(own) < level and why.startswith(HELD)
    ]
    if waiting or not found.below(level):
        return {}
    row = gains(endpoint, found.predicted[name], found.below(level))
    if clinical := found.below(1):
        own = gains(endpoint, found.predicted[name], clinical)
        row |= {f"clinical_{key}": own[key] for key in ("gain", "gain_ci_low", "gain_ci_high")}
    return row


def _unflagged(target: Target, predicted: Predicted) -> Row:
    patients, endpoint = target.known
    if (clean := ~patients.index.isin(target.cohort.flagged())).all():
        return {}
    row: Row = {"n_unflagged": int(clean.sum())}
    try:
        (own := endpoint.among(clean)).require(0)
    except NoEstimateError:
        return row
    return row | {
        f"{endpoint.measure}_unflagged": own.discrimination(predicted.score[clean]).estimate
    }


def _details(target: Target, predicted: Predicted, importances: list[Row]) -> Found:
    patients, endpoint = target.known
    if isinstance(endpoint, Continuous):
        columns: Row = {"observed_value": endpoint.values, "predicted_value": predicted.value}
    else:
        columns = {"observed": endpoint.strata(), "probability": predicted.value}
        columns["risk_score"] = predicted.score
    if isinstance(endpoint, Censored):
        columns |= {"time": endpoint.time, "competing": endpoint.ending == COMPETING}
    for patient, *values in zip(
        patients.index, *(own.tolist() for own in columns.values()), strict=True
    ):
        who = {"patient_id": patient, "biopsy_id": target.cohort.patients[patient].biopsy_id}
        yield PREDICTIONS, who | dict(zip(columns, values, strict=True))
    for row in importances:
        method = next(
            (m for m in target.cohort.model_ids if row["feature"].startswith(f"{m}:")), ""
        )
        stain, _, plain = method.rpartition(":")
        names = {
            "method": plain or "clinical",
            "feature": row["feature"].removeprefix(f"{method}:"),
        }
        yield IMPORTANCE, row | names | {"feature_stain": stain or None}
    if not np.isnan(predicted.value).any():
        yield from ((CALIBRATION, row) for row in calibration(endpoint, predicted.value))
    if isinstance(endpoint, Binary):
        for false, true, threshold in zip(*roc_curve(endpoint.truth, predicted.score), strict=True):
            yield ROC, {"threshold": threshold, "sensitivity": true, "specificity": 1 - false}
