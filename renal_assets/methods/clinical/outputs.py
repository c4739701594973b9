"""The tables of clinical data, of the cohort and of its tests."""

from typing import Any

from renal_assets.methods.scores.outputs import BIOPSY, FEATURE
from renal_assets.results.tables import Table
from renal_assets.steps.records import Record

CLINICAL = Table(
    "clinical",
    "A row per biopsy in clinical.csv or labs.csv. A value that is held up is NULL.",
    {
        "patient_id": ("VARCHAR", "The patient, spelt as in slides."),
        "biopsy_id": ("VARCHAR", "The biopsy. Join on patient_id and biopsy_id together."),
        "has_slides": ("BOOLEAN", "Whether the study has a slide of this biopsy."),
        "is_index": ("BOOLEAN", "Whether this is the patient's one biopsy in the statistics."),
    },
)
VARIABLES = Table(
    "variables",
    "A row per column of clinical.",
    {
        "variable": ("VARCHAR", "Its name, in the tables and in study.toml."),
        "kind": (
            "VARCHAR",
            "continuous, binary, ordered or nominal; date and text are not tested.",
        ),
        "levels": ("VARCHAR", "Its levels in order, the reference first, separated by |."),
        "n": ("INTEGER", "How many biopsies have a value."),
        "n_held": ("INTEGER", "How many values are held up by a problem in clinical_notes."),
        "source": ("VARCHAR", "Where it comes from, and its unit if that is known."),
    },
)
NOTES = Table(
    "clinical_notes",
    "What was wrong with the clinical tables, or is worth knowing.",
    {
        "severity": ("VARCHAR", "problem, which holds up the analyses that need it, or notice."),
        "message": ("VARCHAR", "The file, row, column and fix."),
    },
)
COHORT = Table(
    "cohort",
    "A row per patient and stain, and per slide of no patient: who is in the statistics.",
    {
        **BIOPSY,
        "stain": FEATURE["stain"],
        "included": ("BOOLEAN", "Whether this biopsy stands for the patient in the statistics."),
        "reason": ("VARCHAR", "Why not."),
        "flagged": ("BOOLEAN", "Whether a slide has unlike_model, unlike_piece or out_of_focus."),
    },
)
BASELINE = Table(
    "baseline_characteristics",
    "The included patients of each stain: a row per continuous variable, or per level.",
    {
        "stain": FEATURE["stain"],
        "variable": ("VARCHAR", "The column of clinical."),
        "level": ("VARCHAR", "The level; NULL for a continuous variable."),
        "n": ("INTEGER", "Patients with a value."),
        "n_missing": ("INTEGER", "Patients without one."),
        "count": ("INTEGER", "Patients at this level."),
        "percent": ("DOUBLE", "count as a percentage of n."),
        "mean": ("DOUBLE", "The mean."),
        "sd": ("DOUBLE", "The sample standard deviation."),
        "q1": ("DOUBLE", "The lower quartile."),
        "median": ("DOUBLE", "The median."),
        "q3": ("DOUBLE", "The upper quartile."),
        "reason": ("VARCHAR", "Why there are no figures."),
    },
)
CHANGES = Table(
    "score_changes",
    "A row per feature and pair of a patient's successive biopsies in one stain.",
    {
        "patient_id": ("VARCHAR", "The patient."),
        **FEATURE,
        "from_biopsy": ("VARCHAR", "The earlier biopsy."),
        "to_biopsy": ("VARCHAR", "The later biopsy."),
        "days": ("INTEGER", "The days between them."),
        "from_score": ("DOUBLE", "The earlier score."),
        "to_score": ("DOUBLE", "The later score."),
        "change": ("DOUBLE", "to_score less from_score."),
        "reason": ("VARCHAR", "Why there is no change to show."),
    },
)
BATCH_EFFECTS = Table(
    "batch_effects",
    "A row per score and factor that varies. Disease that differs by site shows here too.",
    {
        **FEATURE,
        "factor": (
            "VARCHAR",
            "site or scanner, over patients; slide, over a word's tiles or a cluster's glomeruli.",
        ),
        "n_groups": ("INTEGER", "How many sites, scanners or slides there are."),
        "n": ("INTEGER", "How many patients, tiles or glomeruli."),
        "explained": ("DOUBLE", "The share of variance between the groups, beyond chance."),
        "p": ("DOUBLE", "Of the F test; NULL for slides, whose tiles are not independent."),
        "flagged": ("BOOLEAN", "A quarter or more with P under 0.05; for slides, half or more."),
    },
)
ASSOCIATIONS = Table(
    "associations",
    "A row per test, with each patient counted once.",
    {
        "stain": ("VARCHAR", "The stain; NULL for the MEST-C grades."),
        "method": ("VARCHAR", "The method that gave the score, or mest_c for the grades."),
        "feature": ("VARCHAR", "The score, or the grade."),
        "variable": ("VARCHAR", "The column of clinical; for cox, the event's."),
        "test": ("VARCHAR", "linear, anova, dunnett or cox."),
        "level": ("VARCHAR", "The group compared with the reference; for cox, the event."),
        "reference": ("VARCHAR", "The group that level is compared with."),
        "covariates": ("VARCHAR", "What the test adjusts for."),
        "role": ("VARCHAR", "primary if study.toml declares the test, otherwise exploratory."),
        "n": ("INTEGER", "Patients in the test."),
        "n_events": ("INTEGER", "For cox, the events among them."),
        "estimate": (
            "DOUBLE",
            "linear: the variable's change per unit of score. anova, dunnett: the mean at level "
            "less that at reference. cox: the log hazard ratio per unit of score.",
        ),
        "se": ("DOUBLE", "The estimate's standard error."),
        "ci_low": ("DOUBLE", "Lower 95% limit; for dunnett, simultaneous over the levels."),
        "ci_high": ("DOUBLE", "Upper 95% limit; for dunnett, simultaneous over the levels."),
        "score_sd": ("DOUBLE", "Multiply estimate by this for the effect of one deviation."),
        "p": ("DOUBLE", "Two-sided; for dunnett, adjusted over the levels."),
        "p_bonferroni": (
            "DOUBLE",
            "Corrected over one stain and method's features, for one variable.",
        ),
        "p_bh": ("DOUBLE", "Benjamini-Hochberg, over all of the study's tests."),
        "p_holm": ("DOUBLE", "Holm, over the primary tests."),
        "r2": ("DOUBLE", "The variance that the model explains, covariates included."),
        "p_proportional": (
            "DOUBLE",
            "For cox: small if the score's hazard ratio drifts with time.",
        ),
        "n_unflagged": ("INTEGER", "Patients without a flagged slide; NULL if none has one."),
        "estimate_unflagged": ("DOUBLE", "estimate in those patients alone."),
        "ci_low_unflagged": ("DOUBLE", "ci_low in those patients alone."),
        "ci_high_unflagged": ("DOUBLE", "ci_high in those patients alone."),
        "p_unflagged": ("DOUBLE", "p in those patients alone."),
        "caution": ("VARCHAR", "What weakens the estimate."),
        "reason": ("VARCHAR", "Why there is no estimate."),
        "source": ("VARCHAR", "Of the glomeruli scored. Those of the detector are unreviewed."),
        "model_id": ("VARCHAR", "The model that gave the score."),
    },
)


class ClinicalSummary(Record):
    """`variables` are rows of that table. `left_out` says by patient why. Dagster sees counts."""

    asset = "clinical_data"
    n_patients: int
    n_problems: int
    problems: list[str]
    notices: list[str]
    variables: list[dict[str, Any]]
    without_slides: list[str]
    left_out: dict[str, str]


class BatchFlags(Record):
    """The stain, method, feature and factor of each score that follows a batch."""

    asset = "batch_effects"
    n_flagged: int
    flagged: list[list[str]]
