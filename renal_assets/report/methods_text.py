"""A methods paragraph, from the models and settings that made the tables."""

from collections.abc import Iterator

from renal_assets.report.descriptions import StainSummary
from renal_assets.report.sources import Sources, grouped
from renal_assets.results.models import ModelShelf
from renal_assets.results.software import software


def methods_paragraphs(sources: Sources) -> list[str]:
    """One for each stain, one for the statistics, and one for the software."""
    paragraphs = [" ".join(_stain(sources, stain)) for stain in sources.stains]
    fitted_with = {row["software"] for row in sources.models.values()} - {software()}
    versions = f"Analyses used {software()}."
    versions += "".join(f" Some models were fitted with {other}." for other in sorted(fitted_with))
    return list(filter(None, [*paragraphs, " ".join(_statistics(sources)), versions]))


def _stain(sources: Sources, stain: str) -> Iterator[str]:
    features = [feature for feature in sources.features.values() if feature.stain == stain]
    summary = StainSummary(
        stain,
        sources.study.settings,
        {kind: row for (own, kind), row in sources.models.items() if own == stain},
        [row for row in sources.slides.values() if (row["stain"], row["status"]) == (stain, "ok")],
        {feature.feature: feature.artefact for feature in features},
        ModelShelf(sources.study.root).sets().of(stain).segmenter_format() == 1,
        sources.rows,
    )
    stained = f" stained with {stain}" * (stain != "unspecified")
    yield f"We analysed {len(summary.slides)} slides{stained}."
    for method, description in sources.methods.items():
        if not description.meaning or any(feature.method == method for feature in features):
            yield from description.sentences(summary)


def _statistics(sources: Sources) -> Iterator[str]:
    settings = sources.study.settings
    tests = grouped(
        sources.rows(
            "SELECT DISTINCT test, covariates FROM associations WHERE p >= 0 ORDER BY ALL"
        ),
        "test",
    )
    if not tests:
        return
    yield f"Each patient was counted once, by their {settings.clinical.index_biopsy} biopsy."
    for row in sources.rows("FROM variables WHERE variable = 'egfr' AND source LIKE 'CKD-EPI%'"):
        yield f"eGFR was computed by {row['source']}."
    names = {
        "linear": "linear regression",
        "anova": "analysis of variance",
        "dunnett": "Dunnett's contrasts",
        "cox": "Cox regression with Efron's ties",
    }
    adjusted = {
        name
        for rows in tests.values()
        for row in rows
        for name in (row["covariates"] or "").split(", ")
    } - {""}
    yield (
        "Scores were tested against clinical variables by "
        f"{', '.join(n for t, n in names.items() if t in tests)}"
        + (f", adjusting where it applied for {', '.join(sorted(adjusted))}" if adjusted else "")
        + ", in the patients with complete values. Two-sided P values were corrected by "
        "Bonferroni's method over each method's scores, and by that of Benjamini and Hochberg "
        "over all tests"
        + (", and for the primary tests by Holm's." if settings.statistics.primary else ".")
    )
    if sources.rows("FROM prediction_metrics WHERE auc >= 0 LIMIT 1"):
        yield (
            "Random forests were assessed by stratified cross-validation in up to 10 folds of "
            f"patients (repeats: {settings.prediction.repeats}), with imputation and feature "
            "selection inside the folds, and DeLong's intervals for the area under the ROC curve. "
            "Gains were taken over the better of a forest and a logistic regression on the "
            "clinical predictors."
        )
    if sources.rows("FROM prediction_metrics WHERE auc >= 0 AND validation = 'external' LIMIT 1"):
        yield (
            "Forests fitted in another cohort were validated here unchanged, at their own "
            "threshold."
        )
    if sources.rows("FROM associations WHERE n_unflagged >= 0 LIMIT 1"):
        yield (
            "Tests were repeated without the slides that were blurred, were unlike their model's, "
            "or held an unlike piece of kidney."
        )
