"""The tables of the outcome models."""

from renal_assets.methods.scores.outputs import BIOPSY
from renal_assets.results.tables import Column, Table

CROSS_VALIDATION, BY_SITE, OUT_OF_BAG = (
    "cross-validation",
    "leave-one-site-out",
    "out-of-bag (lee2022)",
)
EXTERNAL = "external"
_MODEL: dict[str, Column] = {
    "outcome": ("VARCHAR", "What is predicted. A patient of whom it is true is a case."),
    "stain": ("VARCHAR", "The stain whose scores are the histology features."),
    "feature_set": (
        "VARCHAR",
        "A forest on clinical, histology, combined or top7; or clinical (logistic).",
    ),
    "validation": ("VARCHAR", f"{CROSS_VALIDATION}, {BY_SITE}, {OUT_OF_BAG} or {EXTERNAL}."),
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
        "gain": ("DOUBLE", "auc less that of the better clinical model, in the same patients."),
        "gain_ci_low": ("DOUBLE", "The gain's lower 95% limit, by DeLong's paired method."),
        "gain_ci_high": ("DOUBLE", "The gain's upper 95% limit."),
        "threshold": (
            "DOUBLE",
            "The probability from which a patient is called a case: n_cases / n where it was "
            "fitted.",
        ),
        "sensitivity": ("DOUBLE", "The share of cases called cases."),
        "specificity": ("DOUBLE", "The share of the others called so."),
        "accuracy": ("DOUBLE", "The share of patients called rightly."),
        "n_unflagged": ("INTEGER", "Patients without a flagged slide; NULL if none has one."),
        "auc_unflagged": ("DOUBLE", "The AUC of the same probabilities in those patients alone."),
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
            "From models that did not see the patient, averaged over repeats.",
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
TABLES = (METRICS, PREDICTIONS, IMPORTANCE, ROC)
