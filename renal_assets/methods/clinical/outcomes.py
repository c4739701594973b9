"""What is predicted, and from what."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from renal_assets.methods.clinical.patients import PROTEINURIA, StainCohort
from renal_assets.methods.clinical.times_to_events import declared_events, survival_of
from renal_assets.statistics.design import Floats, as_numbers, follow_up
from renal_assets.statistics.endpoints import Binary, Censored, Continuous, Endpoint
from renal_assets.statistics.kidney_function import YEAR_DAYS
from renal_assets.statistics.prediction import Ladder, Predictor
from renal_assets.statistics.variables import NoEstimateError, Variable, require_usable
from renal_assets.study.analysis_settings import Outcome, TimeToEvent
from renal_assets.study.clinical.follow_up import DEATHS
from renal_assets.study.clinical.headers import GRADES
from renal_assets.study.clinical.records import KFRE
from renal_assets.study.settings import Settings

_PAPERS_OUTCOMES = (
    Outcome(variable="egfr", at_least=60),
    Outcome(variable="egfr_slope", at_least=0),
)
_DEMOGRAPHICS = ("age", "sex", "race", "diagnosis")
_KIDNEY_FUNCTION = {"egfr", "creatinine"}
_LATER = {"egfr_slope", "egfr_decline", "egfr_one_year", "dialysis", "kidney_failure", *DEATHS}
_GRADED = re.compile(
    rf"{'|'.join(GRADES)}|(ifta|interstitial_fibrosis|tubular_atrophy|banff_c[gitv]|chronicity"
    r"|(global_)?glomerulosclerosis|global_sclerosis)(_(grade|score|index|percent|pct))?"
)
_COUNTED = (":sclerosed_share", ":scarred_share")
_LEAST_PER_LEVEL = 5
_HORIZON_YEARS, _STILL_FOLLOWED = (5, 3, 2, 1), 0.2


@dataclass(frozen=True)
class Target:
    """One outcome in one stain's patients."""

    cohort: StainCohort
    rule: Outcome | TimeToEvent
    settings: Settings

    @property
    def name(self) -> str:
        if isinstance(rule := self.rule, TimeToEvent):
            event = self.cohort.variable(rule.event).name
            return f"time to {event}" + f" = {rule.level}" * (rule.level is not None)
        name = self.cohort.variable(rule.variable).name
        if rule.at_least is not None:
            return f"{name} >= {rule.at_least:g}"
        if rule.below is not None:
            return f"{name} < {rule.below:g}"
        return self.variables[0].label if rule.level is None else f"{name} = {rule.level}"

    @property
    def variables(self) -> list[Variable]:
        """Those that a patient must have."""
        if isinstance(self.rule, TimeToEvent):
            return [self.cohort.variable(name) for name in (self.rule.event, self.rule.time)]
        return [self.cohort.variable(self.rule.variable)]

    @functools.cached_property
    def known(self) -> tuple[pd.DataFrame, Endpoint]:
        """The patients whose outcome is known, with a column METHOD:FEATURE for each score."""
        own, rule = self.cohort, self.rule
        patients = own.clinical().join([own.scores(m).add_prefix(f"{m}:") for m in own.model_ids])
        if isinstance(rule, TimeToEvent):
            survival = survival_of(own, rule)
            require_usable(survival.event, survival.time)
            patients = patients.dropna(subset=[survival.time.name, survival.event.name])
            time, ending = follow_up(patients, survival)
            return patients, Censored(time, ending, rule.horizon or _horizon(time, rule))
        if rule.variable not in own.columns and rule in _PAPERS_OUTCOMES:
            raise NoEstimateError(f"The clinical tables give no {rule.variable}.")
        require_usable(variable := self.variables[0])
        if variable.name in self._censored():
            raise NoEstimateError(
                f"{variable.name} is censored, so this model would learn who was followed for "
                "longer. The time to the event is predicted instead."
            )
        if self.name in ("egfr_slope >= 0", "egfr_slope < 0"):  # kidney failure needs no slope
            patients = patients.dropna(subset="egfr_decline")
            return patients, Binary(
                np.asarray(patients["egfr_decline"] == ("no" if rule.below is None else "yes"))
            )
        patients = patients.dropna(subset=variable.name)
        return patients, _uncensored(patients[variable.name], variable, rule)

    def predictor(self) -> Predictor:
        forests = self.settings.prediction.model == "forest"
        return Predictor(*self.known, self.ladder, forests, self.settings.seed)

    @functools.cached_property
    def ladder(self) -> Ladder:
        """A pathologist's counts are the study's grades, or else the shares that stand for them."""
        settings, patients = self.settings.prediction, self.known[0]
        names = [variable.name for variable in self.cohort.variables()]
        usual = [*_DEMOGRAPHICS, "egfr", *filter(PROTEINURIA.fullmatch, names)]
        if self.variables[0].name in _KIDNEY_FUNCTION:
            usual = [*_DEMOGRAPHICS]
        declared = self._declared_predictors()
        chosen = [name for name in usual if name in names] if declared is None else declared
        clinical = self._usable([*chosen, *settings.risk_scores]) + self.cohort.source_covariate()
        graded = (
            filter(_GRADED.fullmatch, names) if settings.pathology is None else settings.pathology
        )
        counted = [v for v in self._usable(list(graded)) if v not in clinical]
        scores = [Variable(name) for name in patients if ":" in name]
        if settings.pathology is None and not counted:
            counted = [score for score in scores if score.name.endswith(_COUNTED)]
        return Ladder(clinical, scores, counted)

    def ready_made(self) -> list[Variable]:
        """Risk scores to compare with as they are. The KFRE is one for a time to an event."""
        built_in = [*KFRE][-1:] if isinstance(self.rule, TimeToEvent) else []
        names = [name for name in built_in if name in self.cohort.columns]
        if len(clinical := self.ladder.clinical) == 1 and clinical[0].kind == "continuous":
            names.append(clinical[0].name)  # folds can only blur the order that it gives
        has_ranks = not isinstance(self.known[1], Continuous)
        return self._usable([*names, *self.settings.prediction.risk_scores]) if has_ranks else []

    def leaks(self) -> list[str]:
        """The declared predictors that would give the outcome away."""
        settings = self.settings.prediction
        declared = [
            *(self._declared_predictors() or ()),
            *(settings.pathology or ()),
            *settings.risk_scores,
        ]
        return [
            n for typed in declared if (n := self.cohort.variable(typed).name) in self._leaking()
        ]

    def _declared_predictors(self) -> list[str] | None:
        own = self.rule.predictors if isinstance(self.rule, Outcome) else None
        return self.settings.prediction.predictors if own is None else own

    def _censored(self) -> set[str]:
        events = declared_events(self.cohort, self.settings.statistics)
        return {self.cohort.variable(name).name for e in events for name in (e.time, e.event)}

    def _leaking(self) -> set[str]:
        own, protein = (
            self.variables[0].name,
            set(filter(PROTEINURIA.fullmatch, self.cohort.columns)),
        )
        same = ({*kin, *KFRE} for kin in (_KIDNEY_FUNCTION, protein) if own in kin)
        return {own, *_LATER, *self._censored()}.union(*same)

    def _usable(self, typed: Sequence[str]) -> list[Variable]:
        """A level that few patients have is no term: it would overfit, and could name them."""
        patients, leaking, found = self.known[0], self._leaking(), []
        for variable in dict.fromkeys(self.cohort.variable(n, list(patients.index)) for n in typed):
            if variable.kind in ("binary", "nominal") and not variable.blocked:
                sizes = patients[variable.name].value_counts()
                common = tuple(
                    own for own in variable.levels if sizes.get(own, 0) >= _LEAST_PER_LEVEL
                )
                if common != variable.levels:
                    variable = replace(variable, kind="nominal", levels=common)
            found += [variable] * (variable.name not in leaking)
        return found


def targets(cohort: StainCohort, settings: Settings) -> list[Target]:
    """A declared outcome replaces the usual one of the same name."""
    slope = [Outcome(variable="egfr_slope")] * ("egfr_slope" in cohort.columns)
    rules: list[Outcome | TimeToEvent] = [
        *_PAPERS_OUTCOMES,
        *slope,
        *declared_events(cohort, settings.statistics),
    ]
    rules += settings.prediction.outcomes
    every = (Target(cohort, rule, settings) for rule in rules)
    return list({target.name: target for target in every}.values())


def _uncensored(values: pd.Series, variable: Variable, rule: Outcome) -> Endpoint:
    if (limit := rule.below if rule.at_least is None else rule.at_least) is not None:
        if not all(level.isdigit() for level in variable.levels):
            raise NoEstimateError(f"{variable.name} is not a number. Give its level instead.")
        return Binary((values.to_numpy(float) >= limit) == (rule.below is None))
    if variable.kind == "continuous" and rule.level is None:
        return Continuous(as_numbers(values, variable))
    if (level := variable.positive_level(rule.level)) is None:
        choice = (
            f"a level: {', '.join(variable.levels)}" if variable.levels else "at_least or below"
        )
        raise NoEstimateError(f"Give this outcome {choice}, in study.toml.")
    return Binary(np.asarray(values == level))


def _horizon(time: Floats, rule: TimeToEvent) -> float:
    """The longest usual one that a fifth of the patients outlast, or else the median time."""
    unit = rule.days_per_unit()
    usual = [years * YEAR_DAYS / unit for years in _HORIZON_YEARS] if unit and len(time) else []
    median = float(f"{np.median(time):.2g}") if len(time) else 0.0
    return next((own for own in usual if (time > own).mean() >= _STILL_FOLLOWED), median)
