"""The TRIPOD+AI checklist (Collins et al., BMJ 2024), as far as the tables can answer it."""

from renal_assets.report.sources import Row, Sources
from renal_assets.report.wording import listed, outcome_title
from renal_assets.results.locks import LockShelf


def checklist(sources: Sources) -> list[Row]:
    """Each item with its topic and our answer, which is None where only the authors know."""
    models = sources.rows("FROM prediction_metrics WHERE reason IS NULL")
    if not models:
        return []
    validations = {row["validation"] for row in models}
    [dates] = sources.rows(
        "SELECT year(min(biopsy_date)) a, year(max(biopsy_date)) b FROM clinical WHERE is_index"
    )
    sizes = listed(
        f"{outcome_title(row['outcome'])} ({row['stain']}): {row['n']} patients"
        + f", {row['n_cases']} with the outcome" * (row["n_cases"] is not None)
        for row in models
    )
    locks = listed(
        f"{own.name} ({own.locked_at[:10]})"
        for own in LockShelf(sources.study.root).locks()
        if not sources.is_shared
    )
    by_site = "leave-one-site-out" in validations
    items = [
        ("1, 2", "Title and abstract", None),
        ("3a-c, 4", "Context, intended use, known inequalities and objectives", None),
        ("5a", "Where the data came from", None),
        (
            "5b",
            "Dates",
            dates["a"]
            and f"The biopsies are from {dates['a']} to {dates['b']}. Add the end of follow-up.",
        ),
        ("6a-c", "Setting, eligibility and treatments", None),
        ("7", "Preparing the data", "See Slides, above. The table slides has each slide's flags."),
        ("8a", "The outcomes and their horizons", "See Outcomes and Predictors, above."),
        ("8b, 8c", "Who assessed the outcomes, and whether blind", None),
        ("9a, 9b", "Choice and definition of the predictors", "See Slides and Predictors, above."),
        ("9c", "Who assessed the clinical predictors and grades", None),
        ("10", "Why this many patients", None),
        ("11", "Missing data", "See Prediction, above. The cohort's table counts what is missing."),
        (
            "12a-c",
            "Use of the data, handling of predictors, and building the models",
            "See Prediction, above.",
        ),
        (
            "12d",
            "Differences between centres",
            "Each site was left out in turn." if by_site else "No site could be left out.",
        ),
        ("12e", "Measures of performance", "See Prediction, above."),
        ("12f, 24", "Updating the models", "None was updated or recalibrated."),
        (
            "12g",
            "How predictions were calculated",
            "The table predictions has each patient's, from models that did not see them.",
        ),
        ("13", "Class imbalance", "No patient was weighted or resampled for it."),
        ("14", "Fairness", None),
        (
            "15",
            "What the models give",
            "A probability, by the horizon for a time to an event, or a value. Sensitivity and "
            "specificity are at a threshold equal to the prevalence.",
        ),
        (
            "16, 20c",
            "How the training and evaluation data differ",
            None if "external" in validations else "They are folds of one cohort.",
        ),
        ("17", "Ethical approval", None),
        ("18a, 18b", "Funding and conflicts of interest", None),
        ("18c", "Protocol", locks and f"The analysis was locked as {locks}."),
        ("18d, 18e", "Registration and sharing of data", None),
        ("18f", "Code", "renal-assets, under the Apache 2.0 licence. See Software, above."),
        ("19", "Involvement of patients and the public", None),
        (
            "20a, 20b",
            "Flow and characteristics of the patients",
            "See the flow diagram and the cohort's table, above.",
        ),
        ("21", "Patients and events in each analysis", f"{sizes}."),
        (
            "22",
            "The full models",
            "The table feature_importance has the terms, and `renal model export` writes each "
            "stain's models whole.",
        ),
        (
            "23a",
            "Performance, with intervals",
            "See the table prediction_metrics. It has no figures by subgroup.",
        ),
        (
            "23b",
            "Performance across centres",
            "See the rows leave-one-site-out, which pool the sites." if by_site else None,
        ),
        ("25, 26", "Interpretation and limitations", None),
        ("27a-c", "Use in care, and the next steps", None),
    ]
    return [dict(zip(("item", "topic", "answer"), item, strict=True)) for item in items]
