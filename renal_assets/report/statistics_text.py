"""The methods text of the patients and the statistics. It says only what was done."""

from collections.abc import Iterator

from renal_assets.report.flow import Flow, counted
from renal_assets.report.sources import Row, Sources, grouped
from renal_assets.report.wording import (
    event_title,
    horizon_title,
    listed,
    outcome_title,
    variable_title,
)
from renal_assets.results.layout import GRADES_METHOD

_TESTS = {
    "linear": "Continuous variables were regressed on each score.",
    "anova": "Scores were compared across the levels of other variables by analysis of variance.",
    "dunnett": "Each level was compared with the first by Dunnett's contrasts.",
    "trend": "Ordered levels were also tested for a linear trend.",
    "logistic": "Odds ratios came from logistic regression.",
    "mixed": "eGFR over time was analysed by linear mixed models, fitted by restricted maximum "
    "likelihood, with a random intercept and slope for each patient; the effect on the slope was "
    "the score-by-time term, and each covariate also had a term with time.",
    "cox": "Times to events were analysed by cause-specific Cox regression with Efron's ties, and "
    "proportional hazards were checked by Grambsch and Therneau's test. Cumulative incidence was "
    "estimated by Aalen and Johansen's method.",
}
_JUDGED = {
    "auc": "the area under the ROC curve with DeLong's interval",
    "c_index": "Harrell's C-index, and the area under the ROC curve at the horizon with weights "
    "for "
    "censoring",
    "r2": "R² and the root mean squared error",
}


def statistics_paragraphs(sources: Sources, flows: list[Flow]) -> dict[str, str]:
    if not (flows and flows[-1].n_included):
        return {}
    tests = sources.rows(
        "SELECT DISTINCT test, covariates, scale, variable, level FROM associations WHERE p >= 0 "
        "ORDER BY ALL"
    )
    models = sources.rows("FROM prediction_metrics WHERE reason IS NULL")
    parts = {
        "Patients": _patients(sources, flows),
        "Outcomes": _outcomes(sources, tests),
        "Associations": _associations(sources, tests) if tests else (),
        "Primary tests": _primary(sources) if tests else (),
        "Predictors": _predictors(models),
        "Prediction": _prediction(sources, models) if models else (),
    }
    return {heading: " ".join(sentences) for heading, sentences in parts.items()}


def _patients(sources: Sources, flows: list[Flow]) -> Iterator[str]:
    whole, which = flows[-1], sources.study.settings.clinical.index_biopsy
    yield (
        f"Of {whole.n_known} patients, {whole.n_included} were analysed, each once, by their "
        f"{which} biopsy."
    )
    if whole.lost:
        yield f"The others were left out for these reasons: {'; '.join(counted(whole.lost))}."
    if len(flows) > 1:
        yield (
            f"There were {listed(f'{own.n_included} with {own.stain}' for own in flows[:-1])} "
            "slides."
        )
    sites = sources.rows(
        "SELECT DISTINCT site FROM slides SEMI JOIN patients USING (patient_id) WHERE site > ''"
    )
    if len(sites) > 1:
        yield f"They came from {len(sites)} sites."


def _outcomes(sources: Sources, tests: list[Row]) -> Iterator[str]:
    settings = sources.study.settings.clinical
    source = {row["variable"]: row["source"] for row in sources.rows("FROM variables")}
    (before, after), (start, end) = settings.baseline_days, settings.follow_up_days
    has_labs = bool(sources.rows("FROM egfr_values LIMIT 1")) or "sustained" in source.get(
        "kidney_event", ""
    )
    if source.get("egfr", "").startswith("CKD-EPI"):
        yield f"eGFR was computed by {source['egfr']}."
    elif "egfr" in source:
        yield "eGFR at the biopsy was taken from the clinical records."
    if has_labs:
        yield (
            "The baseline of each patient's course was the value nearest the biopsy from day "
            f"{before} "
            f"to day {after}. Values of one day were averaged, and those after kidney failure "
            "(dialysis or a transplant) were not used."
        )
        if sources.rows("FROM clinical_notes WHERE message LIKE '%temporary%'"):
            yield (
                "A dialysis was taken as temporary if the median eGFR was 20 or more in the year "
                "from 90 days after its start; the values of those 90 days were left out."
            )
    if slope := source.get("egfr_slope"):
        if slope.startswith("the slope"):
            how = (
                "that of the least-squares line through the baseline and all values after day "
                f"{after}, in patients followed to day {start} or beyond"
            )
        elif not slope.startswith("the change"):
            how = "taken from the clinical records"
        elif "egfr_one_year" in source:
            how = "the change from the biopsy to one year"
        else:
            how = (
                "the yearly change from the baseline to the value nearest day "
                f"{(start + end) // 2}, from day {start} to day {end}"
            )
        yield (
            f"A patient's eGFR slope was {how}. Kidney failure within the first year counted as a "
            "fall to 0."
        )
    if event := source.get("kidney_event"):
        first, dies = event.removeprefix("the first of: ").split("; or death")[0], "death" in event
        yield (
            f"Progression was {', or '.join(first.split('; '))}."
            + " Death before progression was a competing event." * dies
            + " Other patients were censored at their last contact."
        )
    if events := [
        event_title(r) for r in tests if r["test"] == "cox" and r["variable"] != "kidney_event"
    ]:
        yield f"The time to {listed(events)} was taken from the clinical records."
    sql = (
        "SELECT DISTINCT outcome FROM predictions WHERE competing AND outcome NOT LIKE "
        "'%kidney_event%' ORDER BY 1"
    )
    for row in sources.rows(sql):
        yield (
            f"For the {outcome_title(row['outcome'])}, the other recorded endings were competing "
            "events."
        )


def _associations(sources: Sources, tests: list[Row]) -> Iterator[str]:
    settings, kinds = sources.study.settings.statistics, {row["test"] for row in tests}
    yield (
        f"Each score was tested against {listed(variable_title(row['variable']) for row in tests)}."
    )
    yield from (sentence for test, sentence in _TESTS.items() if test in kinds)
    if sources.rows(f"FROM associations WHERE method = '{GRADES_METHOD}' AND p >= 0 LIMIT 1"):
        yield "The MEST-C grades were tested in the same way."
    if logged := [variable_title(row["variable"]) for row in tests if row["scale"]]:
        yield (
            f"We took the natural logarithm of {listed(logged)}, with half of the least other "
            "value for a zero."
        )
    adjusted = [name for row in tests for name in (row["covariates"] or "").split(", ") if name]
    if adjusted:
        yield (
            f"Tests were adjusted, where it applied, for {listed(map(variable_title, adjusted))}, "
            "and repeated unadjusted."
        )
    if sources.rows("FROM associations WHERE n_imputed > 0 LIMIT 1"):
        yield (
            f"Missing covariates were imputed {settings.imputations} times by chained equations "
            "with "
            "predictive mean matching, given the score and the outcome, and estimates were "
            "pooled by "
            "Rubin's rules. Scores and outcomes were not imputed."
        )
    else:
        yield "Each test used the patients who had all of its values."
    if subgroups := sources.rows(
        "SELECT DISTINCT subgroup FROM subgroup_effects WHERE p >= 0 ORDER BY 1"
    ):
        names = listed(variable_title(row["subgroup"]) for row in subgroups)
        yield f"Effects by {names} came from models with an interaction, whose P was not corrected."
    if sources.rows("FROM associations WHERE n_unflagged >= 0 LIMIT 1"):
        yield (
            "Tests were repeated without the slides that were blurred, were unlike their model's, "
            "or held an unlike piece of kidney."
        )


def _test_title(sources: Sources, row: Row) -> str:
    score = sources.features.get((row["stain"], row["feature"]))
    title = score.title if score else variable_title(row["feature"])
    stain = f" ({row['stain']})" * bool(score and len(sources.stains) > 1)
    return f"{title}{stain} against {variable_title(row['variable'])}"


def _primary(sources: Sources) -> Iterator[str]:
    rows = sources.rows("FROM associations WHERE role = 'primary' AND p >= 0")
    for declared, own in grouped(rows, "declared").items():
        names = [_test_title(sources, row) for row in own]
        is_one = len(own) == 1
        standing = declared.replace("its outcome was", "the outcome was")
        yield (
            f"The primary test{' was' if is_one else 's were'} {listed(names)}; "
            f"{'it was' if is_one else 'they were'} {standing}."
        )
    if rows:
        yield "Primary tests were corrected by Holm's method, and all others were exploratory."
    else:
        yield "No test was primary: all were exploratory."
    yield (
        "P values were two-sided. An exploratory test counted as a finding if P was under 0.05 "
        "both "
        "by Bonferroni's correction over its method's scores and by that of Benjamini and Hochberg "
        "over all tests."
    )


def _predictors(models: list[Row]) -> Iterator[str]:
    for outcome, rows in grouped(models, "outcome").items():
        own = {
            row["feature_set"]: row for row in rows if row["validation"] == rows[0]["validation"]
        }
        clinical, with_counts = (
            (own.get(name, {}).get("predictors") or "").split(", ")
            for name in ("clinical", "clinical + pathology")
        )
        horizon = f" by {horizon_title(rows[0])}" if rows[0]["horizon"] else ""
        named = listed(map(variable_title, filter(None, clinical)))
        yield f"For {outcome_title(outcome)}{horizon}, " + (
            f"the clinical predictors were {named}."
            if named
            else "there was no clinical predictor."
        )
        if counts := [
            variable_title(name) for name in with_counts if name and name not in clinical
        ]:
            yield f"The next model added {listed(counts)}."
    if models:
        yield "The combined model added all scores, which were fixed without sight of any outcome."
    if ready := [
        variable_title(row["predictors"]) for row in models if row["model"] == "ready-made"
    ]:
        yield f"We also compared them with {listed(ready)}, without refitting."


def _prediction(sources: Sources, models: list[Row]) -> Iterator[str]:
    settings, kinds = sources.study.settings, {row["model"] for row in models}
    validations, measures = ({row[key] for row in models} for key in ("validation", "measure"))
    if any((row["model"], row["feature_set"]) == ("regression", "histology") for row in models):
        families = {"auc": "logistic", "c_index": "cause-specific Cox", "r2": "linear"}
        used = {row["measure"] for row in models if row["model"] == "regression"}
        yield (
            f"We fitted {listed(name for key, name in families.items() if key in used)} "
            "regressions on "
            "standardized terms. The scores shared a ridge penalty, chosen by marginal "
            "likelihood, from "
            "which up to three could be released to a light one if each raised that likelihood "
            "by a "
            "factor of the number of scores. Other terms had only a penalty of 0.1, to keep them "
            "finite."
        )
    if "forest" in kinds:
        yield (
            "Yes-or-no outcomes were predicted by random forests of 100 trees, with a logistic "
            "regression beside each clinical forest."
        )
    yield (
        "Missing predictors were replaced by the median, and levels that under 5 patients had were "
        "pooled. Models were assessed by stratified cross-validation in up to 10 folds of patients "
        f"(repeats: {settings.prediction.repeats}; seed: {settings.seed}), with imputation, "
        "scaling "
        "and selection inside the folds."
    )
    if "leave-one-site-out" in validations:
        yield "This was repeated with each site left out in turn."
    if "out-of-bag (lee2022)" in validations:
        yield "Forests were also assessed out of bag, in 10 repeats, as by Lee et al. (2022)."
    if "external" in validations:
        yield "Models fitted in another cohort were validated here unchanged."
    yield (
        "Held-out predictions were judged by "
        f"{'; by '.join(v for k, v in _JUDGED.items() if k in measures)}; "
        f"and by their calibration{' and Brier score' * (measures != {'r2'})}. Each gain was over "
        "the best "
        "simpler model, with a paired interval that takes the fitted models as fixed."
    )
