"""Every score against every clinical variable."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from renal_assets.methods.clinical.outputs import ASSOCIATIONS, BatchFlags
from renal_assets.methods.clinical.patients import StainCohort, published_cohort
from renal_assets.methods.scores.outputs import FEATURE
from renal_assets.results.store import Receipt
from renal_assets.statistics.associations import Analysis, correct
from renal_assets.statistics.variables import Survival
from renal_assets.steps.state import StudyState
from renal_assets.study.analysis_settings import PrimaryTest, Statistics, TimeToEvent
from renal_assets.study.clinical.headers import GRADES
from renal_assets.study.stains import stain_name

Row = dict[str, Any]


def _survival(cohort: StainCohort, declared: TimeToEvent) -> Survival:
    time, event = cohort.variable(declared.time), cohort.variable(declared.event)
    level = event.positive_level(declared.level)
    if time.kind != "continuous" and not all(level.isdigit() for level in time.levels):
        time = replace(time, blocked=time.blocked or "A time to an event must be a number.")
    if level is None:
        fix = f"Give the level that is the event in study.toml: one of {', '.join(event.levels)}."
        event = replace(event, blocked=event.blocked or fix)
    return Survival(time, event, level or "")


def _analysis(cohort: StainCohort, settings: Statistics) -> Analysis:
    survivals = [_survival(cohort, declared) for declared in settings.survival]
    # A censored time is no measurement, and egfr_decline repeats egfr_slope.
    untested = {"egfr_decline", *(v.name for s in survivals for v in (s.time, s.event))}
    variables = [variable for variable in cohort.variables() if variable.name not in untested]
    sites = cohort.site_covariate() if settings.adjust_for_site else []
    covariates = list(dict.fromkeys([*map(cohort.variable, settings.covariates), *sites]))
    return Analysis(cohort.clinical(), variables, covariates, survivals)


def _with_and_without(analysis: Analysis, scores: pd.DataFrame, flagged: list[str]) -> list[Row]:
    """The tests in all patients, each with its result in those who have no flagged slide."""

    def key(row: Row) -> tuple[Any, ...]:
        return (*(row.get(name) for name in ("feature", "variable", "test", "level", "reference")),)

    rows = list(analysis.test_scores(scores))
    if flagged:
        clean = replace(analysis, patients=analysis.patients.drop(flagged))
        again = {key(row): row for row in clean.test_scores(scores.drop(flagged))}
        for row in rows:
            found = again.get(key(row), {})
            row["n_unflagged"] = found.get("n", len(clean.patients))
            row |= {f"{k}_unflagged": found.get(k) for k in ("estimate", "ci_low", "ci_high", "p")}
    return rows


def _caution_of_batches(rows: list[Row], flagged: list[list[str]]) -> None:
    for *score, factor in flagged:
        for row in (r for r in rows if "p" in r and [r.get(key) for key in FEATURE] == score):
            note = f"The score follows the {factor}: see batch_effects."
            row["caution"] = " ".join(filter(None, [row.get("caution"), note]))


def _mark_primary(rows: list[Row], test: PrimaryTest, cohort: StainCohort) -> None:
    wanted = test.model_dump(exclude_none=True) | {"variable": cohort.variable(test.variable).name}
    if test.stain:
        wanted["stain"] = stain_name(test.stain)
    matching = [row for row in rows if wanted.items() <= row.items()]
    if "method" not in wanted and "feature" not in wanted:
        matching = [row for row in matching if row["method"] != "mest_c"]
    for row in matching:
        row["role"] = "primary"
    if not matching:
        reason = "study.toml declares this primary test, but there is no such score or variable."
        rows.append({"method": None} | wanted | {"role": "primary", "reason": reason})


def associate_scores(state: StudyState, folder: Path) -> Receipt:
    cohort, settings = published_cohort(state), state.study.settings.statistics
    rows: list[Row] = []
    for name, stain in cohort.stains.items():
        analysis = _analysis(stain, settings)
        for method, model_id in stain.model_ids.items():
            labels = {"stain": name, "method": method, "model_id": model_id, "role": "exploratory"}
            own = analysis
            if method in stain.sourced:
                labels["source"] = ", ".join(stain.sources())
                own = replace(
                    analysis, covariates=[*analysis.covariates, *stain.source_covariate()]
                )
            found = _with_and_without(own, stain.scores(method), stain.flagged())
            rows += [row | labels for row in found]
    _caution_of_batches(rows, BatchFlags.of(state).flagged)
    if everyone := cohort.everyone():
        grades = [variable for variable in everyone.variables() if variable.name in GRADES]
        labels = {"method": "mest_c", "role": "exploratory"}
        rows += [row | labels for row in _analysis(everyone, settings).test_grades(grades)]
        for test in settings.primary:
            _mark_primary(rows, test, everyone)
        correct(rows)
    ASSOCIATIONS.write_rows(folder, rows)
    tested = sum("p" in row for row in rows)
    return Receipt(facts={"n_tests": tested, "n_without_estimate": len(rows) - tested})
