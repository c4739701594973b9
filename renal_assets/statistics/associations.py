"""Test each score against each variable, and correct for having done so."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd
from statsmodels.stats.multitest import multipletests

from renal_assets.statistics.design import complete_cases, covariate_columns, require_patients
from renal_assets.statistics.linear import Row, compare_groups, regress
from renal_assets.statistics.survival import cox
from renal_assets.statistics.variables import NoEstimateError, Survival, Variable


@dataclass(frozen=True)
class Analysis:
    """A table with a row per patient, and what to test in it.

    A variable is never adjusted for itself. Each test uses the patients who have all its values.
    """

    patients: pd.DataFrame
    variables: Sequence[Variable]
    covariates: Sequence[Variable] = ()
    survivals: Sequence[Survival] = ()

    def test_scores(self, scores: pd.DataFrame) -> Iterator[Row]:
        """Rows for each column of `scores`, which has the patients' index."""
        for feature, score in scores.items():
            known = self.patients[score.notna()]
            for variable in self.variables:
                fit = _regress if variable.kind == "continuous" else compare_groups
                test = "linear" if variable.kind == "continuous" else "anova"
                yield from self._rows(str(feature), test, known, [variable], fit, score, variable)
            for outcome in self.survivals:
                needed = [outcome.event, outcome.time]
                yield from self._rows(str(feature), "cox", known, needed, _cox, score, outcome)

    def test_grades(self, grades: Sequence[Variable]) -> Iterator[Row]:
        """Rows for a pathologist's grades in place of the scores."""
        for grade in grades:
            for variable in self.variables:
                if variable not in grades and variable.kind != "nominal":
                    needed = [variable, grade]
                    values = _as_numbers(self.patients, variable)
                    for row in self._rows(
                        grade.name, "anova", self.patients, needed, compare_groups, values, grade
                    ):
                        yield _on_positions(row) if variable.kind != "continuous" else row
            for outcome in self.survivals:
                needed = [outcome.event, outcome.time, grade]
                steps = _as_numbers(self.patients, grade)
                yield from self._rows(
                    grade.name, "cox", self.patients, needed, _cox, steps, outcome
                )

    def _rows(
        self,
        feature: str,
        test: str,
        patients: pd.DataFrame,
        needed: Sequence[Variable],
        fit: Callable[..., list[Row]],
        values: pd.Series,
        target: Variable | Survival,
    ) -> list[Row]:
        covariates = [covariate for covariate in self.covariates if covariate not in needed]
        row: Row = {"feature": feature, "variable": needed[0].name, "test": test}
        row["covariates"] = ", ".join(covariate.name for covariate in covariates) or None
        try:
            patients = complete_cases(patients, [*needed, *covariates])
            row["n"] = len(patients)
            require_patients(len(patients))
            found = fit(values[patients.index], patients, target, covariates)
        except NoEstimateError as error:
            found = [{"reason": str(error)}]
        return [row | result for result in found]


def correct(rows: Sequence[Row]) -> None:
    """Add p_bonferroni and p_bh to the rows, and p_holm to those whose `role` is primary.

    Bonferroni's family is the features of one stain and method, for one variable and test.
    """
    tested = [row for row in rows if row.get("p") is not None]
    families = defaultdict(list)
    for row in tested:
        families[row.get("stain"), row.get("method"), row["variable"], row["test"]].append(row)
    for family in families.values():
        features = len({row["feature"] for row in family})
        for row in family:
            row["p_bonferroni"] = min(1.0, row["p"] * features)
    # A Dunnett row details its ANOVA, and is adjusted for its fellows already.
    primary = [r for r in tested if r.get("role") == "primary" and r["test"] != "dunnett"]
    for column, method, chosen in (("p_bh", "fdr_bh", tested), ("p_holm", "holm", primary)):
        if chosen:
            adjusted = multipletests([row["p"] for row in chosen], method=method)[1]
            for row, p in zip(chosen, adjusted, strict=True):
                row[column] = p


def _regress(
    score: pd.Series, patients: pd.DataFrame, variable: Variable, covariates: Sequence[Variable]
) -> list[Row]:
    return [regress(patients[variable.name], score, covariate_columns(patients, covariates))]


def _cox(
    score: pd.Series, patients: pd.DataFrame, outcome: Survival, covariates: Sequence[Variable]
) -> list[Row]:
    time = patients[outcome.time.name].to_numpy(float)
    event = (patients[outcome.event.name] == outcome.level).to_numpy(bool)
    row = cox(time, event, score.to_numpy(float), covariate_columns(patients, covariates))
    return [row | {"level": outcome.level}]


def _as_numbers(patients: pd.DataFrame, variable: Variable) -> pd.Series:
    if variable.kind == "continuous":
        return patients[variable.name]
    positions = {level: float(index) for index, level in enumerate(variable.levels)}
    return patients[variable.name].map(positions)


def _on_positions(row: Row) -> Row:
    if "reason" in row:
        return row
    note = "The variable's levels are taken as 0, 1, 2 and so on."
    return row | {"caution": " ".join(filter(None, [row.get("caution"), note]))}
