"""The tables of the outcome models."""

from renal_assets.methods.scores.outputs import BIOPSY
from renal_assets.results.tables import Column, Table

CROSS_VALIDATION, BY_SITE, OUT_OF_BAG = (
    "cross-validation",
    "leave-one-site-out",
    "out-of-bag (lee2022)",
)
EXTERNAL = "external"
_OUTCOME: dict[str, Column] = {
    "outcome": ("VARCHAR", "What is predicted. A patient of whom it is true is a case."),
    "stain": ("VARCHAR", "The stain whose scores are the histology features; or all."),
}
_MODEL: dict[str, Column] = {
    **_OUTCOME,
    "feature_set": (
        "VARCHAR",
        "clinical; clinical + pathology; combined, with the scores too; histology, the scores "
        "alone; or a ready-made score (as it is). With forests, also top7, and (logistic) for the "
        "regressions beside them.",
    ),
    "validation": ("VARCHAR", f"{CROSS_VALIDATION}, {BY_SITE}, {OUT_OF_BAG} or {EXTERNAL}."),
}


def _with_limits(name: str, meaning: str) -> dict[str, Column]:
    prefix = "" if name == "auc" else f"{name}_"
    return {
        name: ("DOUBLE", meaning),
        f"{prefix}ci_low": (
            "DOUBLE",
            f"The lower 95% limit of {name}; NULL at a variance of zero.",
        ),
        f"{prefix}ci_high": ("DOUBLE", f"The upper 95% limit of {name}."),
    }


METRICS = Table(
    "prediction_metrics",
    "A row per outcome, stain, feature set and validation.",
    {
        **_MODEL,
        "model": ("VARCHAR", "regression, forest or ready-made."),
        "n": ("INTEGER", "Patients whose outcome is known."),
        "n_cases": ("INTEGER", "Those of whom it is true, or who have the event at any time."),
        "measure": ("VARCHAR", "The column that gain is of: auc, c_index or r2."),
        **_with_limits(
            "auc", "The area under the ROC curve; of a time to an event, at the horizon."
        ),
        **_with_limits("c_index", "Harrell's concordance, of a time to an event."),
        **_with_limits(
            "r2", "Of a continuous outcome: 1 less the squared error over the variance."
        ),
        **_with_limits("gain", "The measure less that of the comparator, in the same patients."),
        "comparator": ("VARCHAR", "The best feature set on a lower rung of the ladder; or chance."),
        **_with_limits(
            "clinical_gain", "The same over the best clinical model or ready-made score."
        ),
        **_with_limits("auc_gain", "Of a time to an event: auc less the best on a lower rung."),
        "horizon": ("DOUBLE", "The time by which the event is predicted, in its column's unit."),
        "time_unit": ("VARCHAR", "That unit, if its name or study.toml tells it."),
        "brier": ("DOUBLE", "The probabilities' mean squared error, weighted for censoring."),
        "rmse": ("DOUBLE", "Of a continuous outcome: the root of the mean squared error."),
        "calibration_slope": ("DOUBLE", "1 is right; under 1, the predictions are too extreme."),
        "observed_over_expected": ("DOUBLE", "The observed risk over the mean probability."),
        "threshold": (
            "DOUBLE",
            "The probability from which a patient is called a case: n_cases / n where it was "
            "fitted.",
        ),
        "sensitivity": ("DOUBLE", "The share of cases called cases."),
        "specificity": ("DOUBLE", "The share of the others called so."),
        "accuracy": ("DOUBLE", "The share of patients called rightly."),
        "n_unflagged": ("INTEGER", "Patients without a flagged slide; NULL if none has one."),
        **{
            f"{name}_unflagged": (
                "DOUBLE",
                f"{name} of the same predictions in those patients alone.",
            )
            for name in ("auc", "c_index", "r2")
        },
        "predictors": ("VARCHAR", "The clinical predictors and the pathologist's counts in it."),
        "caution": ("VARCHAR", "What to bear in mind."),
        "reason": ("VARCHAR", "Why there is no estimate."),
    },
)
PREDICTIONS = Table(
    "predictions",
    "A row per patient and model, from fits that did not see the patient, averaged over repeats.",
    {
        **_MODEL,
        **BIOPSY,
        "observed": ("BOOLEAN", "Whether the outcome is true, or the event came at time."),
        "probability": ("DOUBLE", "Of the outcome, or of the event by the horizon."),
        "risk_score": ("DOUBLE", "What ranks the patients: for a Cox model, its linear predictor."),
        "time": ("DOUBLE", "When the patient's follow-up ended."),
        "competing": ("BOOLEAN", "Whether a competing event ended it."),
        "observed_value": ("DOUBLE", "Of a continuous outcome."),
        "predicted_value": ("DOUBLE", "Of a continuous outcome."),
    },
)
PREDICTION_LOSSES = Table(
    "prediction_losses",
    "A row per included patient whose outcome is not known.",
    {**_OUTCOME, "patient_id": BIOPSY["patient_id"], "reason": ("VARCHAR", "Why not.")},
)
IMPORTANCE = Table(
    "feature_importance",
    "A row per term of a regression on all patients, or per feature of the folds' forests.",
    {
        **_MODEL,
        "feature_stain": ("VARCHAR", "In a model of all stains, the score's own."),
        "method": ("VARCHAR", "The method that gave the score, or clinical."),
        "feature": ("VARCHAR", "The score, or the column of clinical."),
        "level": ("VARCHAR", "Of a nominal variable, the level that is 1 in this term."),
        "coefficient": ("DOUBLE", "Per sd: the log odds ratio, log hazard ratio or change."),
        "coefficient_rank": ("INTEGER", "1 is the largest, whatever its sign."),
        "mean": ("DOUBLE", "The term's mean."),
        "sd": ("DOUBLE", "The term's deviation."),
        "gini": ("DOUBLE", "Its share of the fall in impurity. Favours continuous features."),
        "gini_rank": ("INTEGER", "1 is the most important."),
        "permutation": ("DOUBLE", "The rise in held-out Brier score when it is shuffled."),
        "permutation_rank": ("INTEGER", "1 is the most important."),
        "selected": ("DOUBLE", "The share of forests that were given it; under 1 only in top7."),
    },
)
CALIBRATION = Table(
    "calibration",
    "A row per model and group of patients with like predictions.",
    {
        **_MODEL,
        "risk_group": ("INTEGER", "1 has the lowest predictions."),
        "n": ("INTEGER", "Its patients."),
        "predicted": ("DOUBLE", "Their mean prediction."),
        "observed": ("DOUBLE", "Their share of cases, incidence by the horizon, or mean value."),
    },
)
ROC = Table(
    "roc_points",
    "The corners of the ROC curve of each model of a yes-or-no outcome.",
    {
        **_MODEL,
        "threshold": ("DOUBLE", "The probability from which a patient is called a case."),
        "sensitivity": ("DOUBLE", "The share of cases called cases."),
        "specificity": ("DOUBLE", "The share of the others called so."),
    },
)
TABLES = (METRICS, PREDICTIONS, PREDICTION_LOSSES, IMPORTANCE, CALIBRATION, ROC)
