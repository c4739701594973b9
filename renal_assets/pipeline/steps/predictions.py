"""Random forests for each outcome, stain and feature set."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from renal_assets.pipeline.analysed import published_cohort
from renal_assets.pipeline.declarations import CohortStep
from renal_assets.pipeline.outcomes import Target, targets
from renal_assets.pipeline.state import StudyState
from renal_assets.pipeline.steps.scores import BIOPSY, naming
from renal_assets.results.store import Receipt
from renal_assets.results.tables import Column, Table
from renal_assets.statistics.variables import NoEstimateError, Variable

if TYPE_CHECKING:
    import pandas as pd

    from renal_assets.statistics.prediction import Validation

Row = dict[str, Any]
CROSS_VALIDATION, BY_SITE, OUT_OF_BAG = (
    "cross-validation",
    "leave-one-site-out",
    "out-of-bag (lee2022)",
)
_FLATTERED = "The top 7 were chosen on the patients that they are tested on, which raises the AUC."
_MODEL: dict[str, Column] = {
    "outcome": ("VARCHAR", "What is predicted. A patient of whom it is true is a case."),
    "stain": ("VARCHAR", "The stain whose scores are the histology features."),
    "feature_set": ("VARCHAR", "clinical, histology, combined, or top7 of those."),
    "validation": ("VARCHAR", f"{CROSS_VALIDATION}, {BY_SITE} or {OUT_OF_BAG}."),
}
METRICS = Table(
    "prediction_metrics",
    "A row per outcome, stain, feature set and validation.",
    {
        **_MODEL,
        "n": ("INTEGER", "Patients whose outcome is known."),
        "n_cases": ("INTEGER", "Those of whom it is true."),
        "auc": ("DOUBLE", "The area under the ROC curve of the probabilities in predictions."),
        "ci_low": ("DOUBLE", "DeLong's lower 95% limit; NULL where the variance is zero."),
        "ci_high": ("DOUBLE", "DeLong's upper 95% limit; NULL where the variance is zero."),
        "gain": ("DOUBLE", "auc less that of the clinical set, in the same patients."),
        "gain_ci_low": ("DOUBLE", "The gain's lower 95% limit, by DeLong's paired method."),
        "gain_ci_high": ("DOUBLE", "The gain's upper 95% limit."),
        "threshold": (
            "DOUBLE",
            "The probability from which a patient is called a case: n_cases / n.",
        ),
        "sensitivity": ("DOUBLE", "The share of cases called cases."),
        "specificity": ("DOUBLE", "The share of the others called so."),
        "accuracy": ("DOUBLE", "The share of patients called rightly."),
        "predictors": ("VARCHAR", "The clinical predictors on offer."),
        "caution": ("VARCHAR", "What to bear in mind."),
        "reason": ("VARCHAR", "Why there is no estimate."),
    },
)
PREDICTIONS = Table(
    "predictions",
    "A row per patient and model.",
    {
        **_MODEL,
        **BIOPSY,
        "observed": ("BOOLEAN", "Whether the outcome is true of the patient."),
        "probability": (
            "DOUBLE",
            "From forests that did not see the patient, averaged over repeats.",
        ),
    },
)
IMPORTANCE = Table(
    "feature_importance",
    "A row per feature and model, averaged over the forests.",
    {
        **_MODEL,
        "method": ("VARCHAR", "The method that gave the score, or clinical."),
        "feature": ("VARCHAR", "The score, or the column of clinical."),
        "gini": ("DOUBLE", "Its share of the fall in impurity. Favours continuous features."),
        "gini_rank": ("INTEGER", "1 is the most important."),
        "permutation": ("DOUBLE", "The rise in held-out Brier score when it is shuffled."),
        "permutation_rank": ("INTEGER", "1 is the most important."),
        "selected": ("DOUBLE", "The share of forests that were given it; under 1 only in top7."),
    },
)
ROC = Table(
    "roc_points",
    "The corners of each model's ROC curve.",
    {
        **_MODEL,
        "threshold": ("DOUBLE", "The probability from which a patient is called a case."),
        "sensitivity": ("DOUBLE", "The share of cases called cases."),
        "specificity": ("DOUBLE", "The share of the others called so."),
    },
)
_TABLES = (METRICS, PREDICTIONS, IMPORTANCE, ROC)


def _predict(target: Target) -> Iterator[tuple[Table, Row]]:
    import pandas as pd

    from renal_assets.statistics.prediction import FEATURE_SETS, Predictor

    cohort, settings = target.cohort, target.settings
    scores = pd.concat([cohort.scores(m).add_prefix(f"{m}:") for m in cohort.model_ids], axis=1)
    patients, shared = cohort.clinical().join(scores), {}
    protocols: dict[str, Callable[[], Validation]] = {}
    try:
        truth = target.truth(patients)
        clinical, leaks = target.predictors(list(truth.index))
        clinical += cohort.source_covariate()
        shared = {"n": len(truth), "n_cases": int(truth.sum())}
        histology = [Variable(name) for name in scores]
        predictor = Predictor(
            patients.loc[truth.index], truth.to_numpy(bool), clinical, histology, settings.seed
        )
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


def _details(
    target: Target, truth: "pd.Series", found: "Validation", name: str
) -> Iterator[tuple[Table, Row]]:
    from sklearn.metrics import roc_curve

    from renal_assets.statistics.prediction import metrics

    observed, probabilities = truth.to_numpy(bool), found.probabilities[name]
    baseline = None if name == "clinical" else found.probabilities.get("clinical")
    yield METRICS, metrics(observed, probabilities, baseline)
    for patient, case, probability in zip(truth.index, observed, probabilities, strict=True):
        who = {"patient_id": patient, "biopsy_id": target.cohort.patients[patient].biopsy_id}
        yield PREDICTIONS, who | {"observed": bool(case), "probability": probability}
    for row in found.importances[name]:
        method, _, feature = row["feature"].rpartition(":")
        yield IMPORTANCE, row | {"method": method or "clinical", "feature": feature}
    for false, true, threshold in zip(*roc_curve(observed, probabilities), strict=True):
        yield ROC, {"threshold": threshold, "sensitivity": true, "specificity": 1 - false}


def _run(state: StudyState, folder: Path) -> Receipt:
    rows = defaultdict(list)
    for stain, cohort in published_cohort(state).stains.items():
        for target in targets(cohort, state.study.settings):
            for table, row in _predict(target):
                rows[table.name].append(row | {"outcome": target.name, "stain": stain})
    for table in _TABLES:
        table.write_rows(folder, rows[table.name])
    return Receipt(facts={"n_models": sum("auc" in row for row in rows[METRICS.name])})


OUTCOME_PREDICTIONS = CohortStep(
    name="outcome_predictions",
    description="Random forests on clinical features, histology and both, validated by patient.",
    group="statistics",
    needs=("analysis_cohort", "score_tables"),
    settings=lambda study: study.settings.model_dump(
        include={"prediction": True, "seed": True, "preset": True, "statistics": {"survival"}}
    ),
    run=_run,
    tables=_TABLES,
    views=(naming("feature_importance"),),
    planned_late=True,
)
