"""The tables of clinical data, of the cohort and of its tests."""

from typing import Any

from renal_assets.methods.scores.outputs import BIOPSY, FEATURE
from renal_assets.results.tables import SqlType, Table
from renal_assets.steps.records import Record
from renal_assets.study.clinical.records import Column

STAIN_OR_ALL: tuple[SqlType, str] = ("VARCHAR", "The stain; or all, for the patients of any.")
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
EGFR_VALUES = Table(
    "egfr_values",
    "A row per biopsy and day of labs.csv that its slope and the mixed models use.",
    {
        **BIOPSY,
        "day": ("DOUBLE", "Days from the biopsy."),
        "egfr": ("DOUBLE", "That day's mean, in mL/min/1.73 m²."),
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
        "unit": ("VARCHAR", "Its unit, if that is known."),
        "source": ("VARCHAR", "Where it comes from."),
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
PATIENTS = Table(
    "patients",
    "A row per patient in the statistics, with their variables and the scores of every stain.",
    BIOPSY,
)
BASELINE = Table(
    "baseline_characteristics",
    "The included patients of each stain: a row per continuous variable, or per level.",
    {
        "stain": STAIN_OR_ALL,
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


def sql_type(column: Column) -> SqlType:
    if column.levels and all(own.isdigit() and str(int(own))[:9] == own for own in column.levels):
        return "INTEGER"
    return (
        "DOUBLE" if column.kind == "continuous" else "DATE" if column.kind == "date" else "VARCHAR"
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
