"""Every score against every clinical variable."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from renal_assets.methods.clinical.association_tables import (
    ASSOCIATIONS,
    CURVES,
    SUBGROUPS,
    TEST_TABLES,
)
from renal_assets.methods.clinical.outputs import BatchFlags
from renal_assets.methods.clinical.patients import Cohort, StainCohort, published_cohort
from renal_assets.methods.clinical.primary import Standing, mark_primary, standings, ties
from renal_assets.methods.clinical.samples import Samples
from renal_assets.methods.clinical.survival_curves import curve_rows
from renal_assets.methods.clinical.times_to_events import declared_events, survival_of
from renal_assets.methods.scores.outputs import FEATURE
from renal_assets.results.history import History
from renal_assets.results.layout import GRADES_METHOD
from renal_assets.results.store import Receipt
from renal_assets.statistics.associations import Analysis, Outcome, named_by
from renal_assets.statistics.effects import BESIDE
from renal_assets.statistics.mixed import Course
from renal_assets.statistics.multiplicity import DETAILS, correct
from renal_assets.statistics.variables import Row, Survival, add_caution
from renal_assets.steps.state import StudyState
from renal_assets.study.clinical.headers import GRADES
from renal_assets.study.clinical.records import KFRE
from renal_assets.study.settings import Settings

_KIDNEY_FUNCTION = ("egfr", "egfr_slope", "egfr_one_year")


def associate_scores(state: StudyState, folder: Path) -> Receipt:
    tables = associate(
        published_cohort(state),
        state.study.settings,
        BatchFlags.of(state).flagged,
        standings(state),
    )
    History(state.study.root).note_ties(ties(state))
    for table in TEST_TABLES:
        table.save(folder, tables[table.name])
    untested = (p := tables[ASSOCIATIONS.name]["p"]).null_count
    return Receipt(facts={"n_tests": len(p) - untested, "n_without_estimate": untested})


def associate(
    cohort: Cohort,
    settings: Settings,
    batches: Sequence[Sequence[str]] = (),
    remembered: Sequence[Standing] = (),
) -> dict[str, pa.Table]:
    """`batches` are the stain, method, feature and factor of each score that follows one."""
    rows, samples, analyses = list[Row](), Samples(), dict[tuple[str, str], Analysis]()
    for name, stain in cohort.stains.items():
        shared = _analysis(stain, settings)
        for method, model_id in stain.model_ids.items():
            labels, analysis = {"stain": name, "method": method, "model_id": model_id}, shared
            if method in stain.sourced:
                labels["source"] = ", ".join(stain.sources())
                analysis = replace(
                    shared, covariates=[*shared.covariates, *stain.source_covariate()]
                )
            analyses[name, method], scores = analysis, stain.scores(method)
            found = [row | labels for row in _with_and_without(analysis, scores, stain.flagged())]
            samples.number(found, analysis, scores)
            rows += found
    _caution_of_batches(rows, batches)
    curves: list[Row] = []
    if everyone := cohort.everyone():
        grades = [variable for variable in everyone.variables() if variable.name in GRADES]
        graded = (whole := _analysis(everyone, settings)).test_grades(grades)
        rows += [_of_grade(row, everyone) for row in graded]
        for row in rows:
            row |= {"role": "exploratory"} | _ratio(row)
        for index, test in enumerate(settings.statistics.primary):
            standing = remembered[index] if remembered else Standing()
            mark_primary(rows, test, everyone.variable(test.variable).name, standing, DETAILS)
        correct(rows)
        survivals = [outcome for outcome in whole.outcomes if isinstance(outcome, Survival)]
        curves = list(curve_rows(cohort, whole.patients, survivals, rows))
    found_rows = {ASSOCIATIONS.name: rows, CURVES.name: curves, **samples.rows()}
    found_rows[SUBGROUPS.name] = list(_subgroups(cohort, analyses, rows, settings))
    return {table.name: table.of_rows(found_rows[table.name]) for table in TEST_TABLES}


def _analysis(cohort: StainCohort, settings: Settings) -> Analysis:
    own = settings.statistics
    survivals = [survival_of(cohort, declared) for declared in declared_events(cohort, own)]
    # A censored time is no measurement, and the others repeat what they are made of.
    untested = {"egfr_decline", *KFRE, *(v.name for s in survivals for v in (s.time, s.event))}
    courses = {id_: patient.course for id_, patient in cohort.patients.items() if patient.course}
    ended = [id_ for id_, patient in cohort.patients.items() if patient.is_cut_short]
    outcomes: list[Outcome] = [
        Course.of(variable, courses, ended)
        if variable.name == "egfr_slope" and courses
        else variable
        for variable in cohort.variables()
        if variable.name not in untested
    ]
    sites = cohort.site_covariate() if own.adjust_for_site else []
    covariates = list(dict.fromkeys([*map(cohort.variable, own.covariates), *sites]))
    return Analysis(
        cohort.clinical(),
        [*outcomes, *survivals],
        covariates,
        own.imputations,
        settings.seed,
        cohort.why_missing(),
    )


def _with_and_without(analysis: Analysis, scores: pd.DataFrame, flagged: list[str]) -> list[Row]:
    """The tests in all patients, each with its result in those who have no flagged slide."""

    def key(row: Row) -> tuple[object, ...]:
        return (*(row.get(name) for name in ("feature", "variable", "test", "level", "reference")),)

    rows = list(analysis.test_scores(scores))
    if flagged:
        clean = replace(analysis, patients=analysis.patients.drop(flagged))
        again = {key(row): row for row in clean.test_scores(scores.drop(flagged))}
        for row in rows:
            found = again.get(key(row), {})
            row["n_unflagged"] = found.get("n", len(clean.patients))
            row |= {f"{name}_unflagged": found.get(name) for name in BESIDE}
    return rows


def _caution_of_batches(rows: list[Row], batches: Sequence[Sequence[str]]) -> None:
    factors = defaultdict(list)
    for *score, factor in batches:
        factors[tuple(score)].append(factor)
    for row in (row for row in rows if "p" in row):
        for factor in factors.get(tuple(row[key] for key in FEATURE), ()):
            add_caution(row, f"The score follows the {factor}: see batch_effects.")


def _of_grade(row: Row, cohort: StainCohort) -> Row:
    """A grade's effect is per step, not per deviation."""
    if (
        row["test"] not in ("cox", "mixed")
        and "p" in row
        and cohort.variable(row["variable"]).levels
    ):
        add_caution(row, "The variable's levels are taken as 0, 1, 2 and so on.")
    return row | {"stain": None, "method": GRADES_METHOD, "score_sd": None}


def _ratio(row: Row) -> Row:
    if row["test"] not in ("cox", "logistic") or "estimate" not in row:
        return {}
    logs = (row[key] * (row["score_sd"] or 1) for key in ("estimate", "ci_low", "ci_high"))
    return dict(zip(("ratio", "ratio_low", "ratio_high"), map(math.exp, logs), strict=True))


def _subgroups(
    cohort: Cohort, analyses: dict[tuple[str, str], Analysis], rows: list[Row], settings: Settings
) -> Iterator[Row]:
    """Of the primary tests; or with none, of every score against the kidney's outcomes."""
    declared = bool(settings.statistics.primary)
    for row in rows if settings.statistics.subgroups else ():
        is_outcome = row["variable"] in _KIDNEY_FUNCTION or row.get("test") == "cox"
        if not (
            row["stain"]
            and "survives" in row
            and (row["role"] == "primary" if declared else is_outcome)
        ):
            continue
        stain, analysis = cohort.stains[row["stain"]], analyses[row["stain"], row["method"]]
        score, labels = stain.scores(row["method"])[row["feature"]], (*FEATURE, "variable", "scale")
        outcome = next(
            own
            for own in analysis.outcomes
            if named_by(own).name == row["variable"]
            and (not isinstance(own, Survival) or own.level == row["level"])
        )
        for subgroup in map(stain.variable, settings.statistics.subgroups):
            for found in analysis.test_subgroups(score, outcome, subgroup):
                yield {key: row[key] for key in labels} | found
