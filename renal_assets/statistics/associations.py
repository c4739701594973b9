"""Test each score against each outcome, in the patients who have what the test needs."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from renal_assets.statistics.design import (
    EVENT,
    MIN_PATIENTS,
    Floats,
    as_numbers,
    follow_up,
    require_patients,
)
from renal_assets.statistics.effects import BESIDE, Sample
from renal_assets.statistics.fits import Linear, Logistic, Model
from renal_assets.statistics.mixed import Course, Slopes
from renal_assets.statistics.survival import Cox
from renal_assets.statistics.variables import (
    NoEstimateError,
    Row,
    Survival,
    Variable,
    require_usable,
)

Outcome = Variable | Survival | Course
_Estimate = Callable[[Sample, Floats], list[Row]]
_PART_OF_COURSE = ("egfr", "creatinine")


def named_by(outcome: Outcome) -> Variable:
    """The variable under which an outcome's tests are listed."""
    if isinstance(outcome, Variable):
        return outcome
    return outcome.event if isinstance(outcome, Survival) else outcome.variable


@dataclass(frozen=True)
class Analysis:
    """A table with a row per patient, and what to test in it. Nothing is adjusted for itself.

    Attributes:
        imputations: How often to impute missing covariates. With 0, those patients are left out.
        why_missing: By variable and patient, why a derived value is.
    """

    patients: pd.DataFrame
    outcomes: Sequence[Outcome]
    covariates: Sequence[Variable] = ()
    imputations: int = 0
    seed: int = 0
    why_missing: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def test_scores(self, scores: pd.DataFrame) -> Iterator[Row]:
        """Rows for each column of `scores`, which has the patients' index."""
        for _, alike in scores.T.groupby(
            scores.notna().apply(lambda known: known.values.tobytes())
        ):
            for outcome in self.outcomes:
                yield from self._test(alike.T, outcome, None)

    def test_grades(self, grades: Sequence[Variable]) -> Iterator[Row]:
        """Rows for a pathologist's grades in place of the scores."""
        for grade in grades:
            steps = self.patients[[]].assign(
                **{grade.name: as_numbers(self.patients[grade.name], grade)}
            )
            for outcome in self.outcomes:
                if outcome not in grades and getattr(outcome, "kind", None) != "nominal":
                    yield from self._test(steps, outcome, grade)

    def test_subgroups(self, score: pd.Series, outcome: Outcome, by: Variable) -> list[Row]:
        """Levels of `by` with under 10 patients are left out."""
        test, row = _test_of(outcome), {"subgroup": by.name}
        try:
            if by.kind == "continuous" or not test or by in _needed(outcome):
                require_usable(by)
                raise NoEstimateError(
                    "A subgroup needs levels, and another variable that is continuous, binary or "
                    "a time to an event."
                )
            sample = self._sample(score, outcome, [by], groups=by, least=MIN_PATIENTS)
            values = score[sample.patients.index].to_numpy(float)
            found = sample.by_subgroup(_model(outcome, sample.patients), values, by)
        except NoEstimateError as error:
            found = [{"reason": str(error)}]
        return [row | {"test": test} | result for result in found]

    def losses(self, score: pd.Series, outcome: Outcome) -> pd.Series:
        """By patient, why they are not in this score's test."""
        return self._losses(score, outcome, [], _groups_of(outcome), 2)

    def _test(
        self, scores: pd.DataFrame, outcome: Outcome, grade: Variable | None
    ) -> Iterator[Row]:
        """All of `scores` are known in the same patients."""
        groups = (
            (grade if isinstance(outcome, Variable) else None) if grade else _groups_of(outcome)
        )
        extra, variable = [grade] if grade else [], named_by(outcome)
        labels: Row = {"variable": variable.name, "scale": "log" if variable.log_floor else None}
        labels["covariates"] = ", ".join(c.label for c in self._covariates(outcome, extra)) or None
        estimates, sample = _estimates(outcome, grade), None
        try:
            sample = self._sample(scores.iloc[:, 0], outcome, extra, groups, least=2)
            labels["n"] = len(sample.patients)
            require_patients(len(sample.patients))
        except NoEstimateError as error:
            labels |= {"test": next(iter(estimates)), "reason": str(error)}
            yield from (labels | {"feature": feature} for feature in scores)
            return
        lone = self._lone_levels(scores.iloc[:, 0], outcome, extra, groups)
        for feature, score in scores.loc[sample.patients.index].items():
            for test, estimate in estimates.items():
                for row in _with_unadjusted(estimate, sample, score.to_numpy(float)):
                    if lone and "p" in row:
                        row["caution"] = " ".join(filter(None, [lone, row["caution"]]))
                    yield labels | {"feature": feature, "test": test} | row

    def _covariates(self, outcome: Outcome, extra: Sequence[Variable]) -> list[Variable]:
        own = {variable.name for variable in (*_needed(outcome), named_by(outcome), *extra)}
        own |= set(_PART_OF_COURSE) if isinstance(outcome, Course) else set()
        return [covariate for covariate in self.covariates if covariate.name not in own]

    def _sample(
        self,
        score: pd.Series,
        outcome: Outcome,
        extra: Sequence[Variable],
        groups: Variable | None,
        least: int,
    ) -> Sample:
        covariates = self._covariates(outcome, extra)
        require_usable(named_by(outcome), *_needed(outcome), *extra, *covariates)
        lost = self._losses(score, outcome, extra, groups, least)
        return Sample(self.patients.drop(lost.index), covariates, self.imputations, self.seed)

    def _losses(
        self,
        score: pd.Series,
        outcome: Outcome,
        extra: Sequence[Variable],
        groups: Variable | None,
        least: int,
    ) -> pd.Series:
        """A group of under `least` patients is left out, as Sato et al. did with one of 1."""
        index, lost = self.patients.index, dict[str, str]()
        if isinstance(outcome, Course):
            told = self.why_missing.get(outcome.variable.name, {})
            lost |= {p: told.get(p, "No eGFR value.") for p in index.difference(outcome.sums.index)}
        covariates = [] if self.imputations else self._covariates(outcome, extra)
        for variable in (*_needed(outcome), *extra, *covariates):
            told = self.why_missing.get(variable.name, {})
            for patient in index[self.patients[variable.name].isna()]:
                lost.setdefault(patient, told.get(patient, f"No value of {variable.name}."))
        lost = dict.fromkeys(index[score[index].isna()], "No such score.") | lost
        if groups:
            levels = self.patients[groups.name].drop(list(lost))
            reason = f"Under {least} patients at their level of {groups.name}."
            lost |= dict.fromkeys(levels.index[levels.map(levels.value_counts()) < least], reason)
        return pd.Series(lost, dtype=object)

    def _lone_levels(
        self, score: pd.Series, outcome: Outcome, extra: Sequence[Variable], groups: Variable | None
    ) -> str | None:
        if not groups:
            return None
        lost = self._losses(score, outcome, extra, None, 0).index
        sizes = self.patients[groups.name].drop(lost).value_counts()
        lone = ", ".join(level for level in groups.levels if sizes.get(level) == 1)
        return lone and f"Left out, with one patient each: {lone}."


def _needed(outcome: Outcome) -> list[Variable]:
    if isinstance(outcome, Survival):
        return [outcome.event, outcome.time]
    return [outcome] if isinstance(outcome, Variable) else []


def _groups_of(outcome: Outcome) -> Variable | None:
    return outcome if isinstance(outcome, Variable) and outcome.kind != "continuous" else None


def _test_of(outcome: Outcome) -> str | None:
    """That of the outcome on a score."""
    if isinstance(outcome, Variable):
        return {"continuous": "linear", "binary": "logistic"}.get(outcome.kind)
    return "cox" if isinstance(outcome, Survival) else "mixed"


def _model(outcome: Outcome, patients: pd.DataFrame) -> Model:
    if isinstance(outcome, Course):
        return Slopes(outcome.sums.loc[patients.index])
    if isinstance(outcome, Survival):
        time, ending = follow_up(patients, outcome)
        return Cox(time, ending == EVENT)
    values = as_numbers(patients[outcome.name], outcome)
    return Linear(values) if outcome.kind == "continuous" else Logistic(values > 0)


def _estimates(outcome: Outcome, grade: Variable | None) -> dict[str, _Estimate]:
    """By test, the main one first."""
    names: Row = {"level": outcome.level} if isinstance(outcome, Survival) else {}
    found: dict[str, _Estimate] = {}
    if isinstance(outcome, Variable) and (groups := grade or _groups_of(outcome)):

        def compared(sample: Sample, score: Floats) -> Floats:
            return as_numbers(sample.patients[outcome.name], outcome) if grade else score

        found["anova"] = lambda sample, score: sample.groups(compared(sample, score), groups)
        if groups.kind == "ordered" and len(groups.levels) > 2:
            found["trend"] = lambda sample, score: sample.trend(compared(sample, score), groups)
        if grade or len(groups.levels) != 2:
            return found
        names = dict(zip(("reference", "level"), groups.levels, strict=True))
    if test := _test_of(outcome):
        found[test] = lambda sample, score: [
            names | row for row in sample.effect(_model(outcome, sample.patients), score)
        ]
    return found


def _with_unadjusted(estimate: _Estimate, sample: Sample, score: Floats) -> list[Row]:
    """Both in the same patients, so that they differ by the adjustment alone."""
    try:
        rows = estimate(sample, score)
    except NoEstimateError as error:
        return [{"reason": str(error)}]
    if sample.covariates:
        with contextlib.suppress(NoEstimateError):
            for row, plain in zip(rows, estimate(sample.unadjusted(), score), strict=True):
                row |= {f"{key}_unadjusted": plain.get(key) for key in BESIDE}
    return rows
