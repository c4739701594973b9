"""What is predicted, and which clinical variables may help."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from renal_assets.methods.clinical.patients import StainCohort
from renal_assets.statistics.prediction import Predictor
from renal_assets.statistics.variables import NoEstimateError, Variable, require_usable
from renal_assets.study.analysis_settings import Outcome
from renal_assets.study.settings import Settings

_PAPERS_OUTCOMES = (
    Outcome(variable="egfr", at_least=60),
    Outcome(variable="egfr_slope", at_least=0),
)
_DEMOGRAPHICS = ("age", "sex", "race", "diagnosis")
_KIDNEY_FUNCTION = {"egfr", "creatinine"}
# With a unit at most, so that no later value is taken for one at the biopsy.
_PROTEINURIA = re.compile(
    r"upcr|urine_protein|(baseline_)?(u?acr|albuminuria|urine_albumin(_to)?(_creatinine(_ratio)?)?)"
    r"(_at_biopsy|(_at)?_baseline)?(_m?g_(g|mmol|day|24_?h))?"
)
_LATER = {"egfr_slope", "egfr_decline", "egfr_one_year", "dialysis", "kidney_failure"}


@dataclass(frozen=True)
class Target:
    """One outcome in one stain's patients."""

    cohort: StainCohort
    outcome: Outcome
    settings: Settings

    @property
    def name(self) -> str:
        name, rule = self.cohort.variable(self.outcome.variable).name, self.outcome
        if rule.at_least is not None:
            return f"{name} >= {rule.at_least:g}"
        if rule.below is not None:
            return f"{name} < {rule.below:g}"
        return name if rule.level is None else f"{name} = {rule.level}"

    def patients(self) -> pd.DataFrame:
        """The clinical values, and a column METHOD:FEATURE for each score."""
        own = self.cohort
        return own.clinical().join([own.scores(m).add_prefix(f"{m}:") for m in own.model_ids])

    def predictor(self, truth: pd.Series) -> Predictor:
        patients = self.patients().loc[truth.index]
        clinical = self.predictors(list(truth.index))[0]
        histology = [Variable(name) for name in patients if ":" in name]
        return Predictor(patients, truth.to_numpy(bool), clinical, histology, self.settings.seed)

    def truth(self, clinical: pd.DataFrame) -> pd.Series:
        """Whether each patient has the outcome, for those of whom it is known."""
        rule, variable = self.outcome, self.cohort.variable(self.outcome.variable)
        if rule.variable not in self.cohort.columns and rule in _PAPERS_OUTCOMES:
            raise NoEstimateError(f"The clinical tables give no {rule.variable}.")
        require_usable(variable)
        for survival in self.settings.statistics.survival:
            if variable.name in (
                self.cohort.variable(n).name for n in (survival.time, survival.event)
            ):
                raise NoEstimateError(
                    f"{variable.name} is censored, so a classifier would learn who was followed "
                    "for longer. Its Cox models are among the associations."
                )
        if self.name in ("egfr_slope >= 0", "egfr_slope < 0"):  # kidney failure needs no slope
            return clinical["egfr_decline"].dropna() == ("no" if rule.below is None else "yes")
        values = clinical[variable.name].dropna()
        if rule.at_least is not None or rule.below is not None:
            if not all(level.isdigit() for level in variable.levels):
                raise NoEstimateError(f"{variable.name} is not a number. Give its level instead.")
            numbers = values.astype(float)
            return numbers >= rule.at_least if rule.below is None else numbers < rule.below
        level = variable.positive_level(rule.level)
        if level is None:
            choice = (
                f"a level: {', '.join(variable.levels)}" if variable.levels else "at_least or below"
            )
            raise NoEstimateError(f"Give this outcome {choice}, in study.toml.")
        return values == level

    def predictors(self, among: Sequence[str]) -> tuple[list[Variable], list[str]]:
        """The clinical predictors, and the declared ones that would give the outcome away."""
        own = self.cohort.variable(self.outcome.variable).name
        known = [variable.name for variable in self.cohort.variables()]
        protein = [name for name in known if _PROTEINURIA.fullmatch(name)]
        leaks = {own, *_LATER}.union(*(same for same in (_KIDNEY_FUNCTION, protein) if own in same))
        for survival in self.settings.statistics.survival:
            leaks |= {self.cohort.variable(name).name for name in (survival.time, survival.event)}
        declared = self.outcome.predictors
        declared = self.settings.prediction.predictors if declared is None else declared
        if declared is None:
            usual = [*_DEMOGRAPHICS, *(() if own in _KIDNEY_FUNCTION else ("egfr", *protein))]
            declared = [name for name in usual if name in known and name not in leaks]
        found = dict.fromkeys(self.cohort.variable(name, among) for name in declared)
        usable = [v for v in found if v.name not in leaks] + self.cohort.source_covariate()
        return usable, [v.name for v in found if v.name in leaks]


def targets(cohort: StainCohort, settings: Settings) -> list[Target]:
    """A declared outcome replaces the paper's of the same name."""
    every = (
        Target(cohort, o, settings) for o in (*_PAPERS_OUTCOMES, *settings.prediction.outcomes)
    )
    return list({target.name: target for target in every}.values())
