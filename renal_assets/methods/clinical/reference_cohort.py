"""The cohort that an exported model came from: its scores' quantiles, and its outcome models."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from renal_assets.methods.clinical.outcomes import Target, targets
from renal_assets.methods.clinical.patients import StainCohort, published_cohort
from renal_assets.methods.scores.quantiles import PERCENTILES, artefacts_of
from renal_assets.results.models import Model
from renal_assets.statistics.endpoints import Binary, Censored, Predicted
from renal_assets.statistics.frozen_forest import FrozenForest
from renal_assets.statistics.predictors import Features
from renal_assets.statistics.ridge import Regression
from renal_assets.statistics.variables import NoEstimateError, Row, Variable, require_usable
from renal_assets.steps.state import StudyState
from renal_assets.study.analysis_settings import Outcome, TimeToEvent


def make_reference(state: StudyState, stain: str, scores: pd.DataFrame) -> Model:
    """From the stain's rows of scores, and models fitted to all of its patients."""
    quantiles = [
        [method, feature, len(own), np.percentile(own, PERCENTILES).tolist()]
        for (method, feature), own in scores.groupby(["method", "feature"])["score"]
    ]
    arrays, outcomes = dict[str, Any](), list[Row]()
    cohort = published_cohort(state).stains.get(stain)
    for target in targets(cohort, state.study.settings) if cohort else ():
        try:
            models, endpoint = target.predictor().final_models(), target.known[1]
        except NoEstimateError:
            continue
        for name, (_, model) in models.items():
            arrays |= {f"{len(outcomes)}.{name}.{key}": a for key, a in vars(model).items()}
        sets = {
            name: [[v.name, v.kind, v.levels, v.log_floor] for v in variables]
            for name, (variables, _) in models.items()
        }
        row: Row = {
            "rule": target.rule.model_dump(),
            "name": target.name,
            "sets": sets,
            "n": len(endpoint),
        }
        if isinstance(endpoint, Censored):
            row["rule"]["horizon"] = endpoint.horizon
        row["kind"], row["log_floor"] = type(endpoint).__name__, target.variables[0].log_floor
        outcomes.append(
            row | ({"prevalence": endpoint.observed()} if isinstance(endpoint, Binary) else {})
        )
    slides = [s for s in state.slides_of(stain) if s.receipts]
    facts = {
        "slides": sorted(slide.digest or "" for slide in slides),
        "artefacts": artefacts_of(state, stain),
        "quantiles": quantiles,
        "outcomes": outcomes,
    }
    return Model(arrays, facts)


class ImportedOutcome:
    """One outcome's models, applied to this study's patients as they were fitted elsewhere."""

    def __init__(self, reference: Model, index: int, like: Target) -> None:
        self._arrays, self._index = reference.arrays, index
        self.facts: Row = reference.facts["outcomes"][index]
        rule = (TimeToEvent if "event" in self.facts["rule"] else Outcome)(**self.facts["rule"])
        own = Target(like.cohort, rule, like.settings).variables[0].name
        logged = [own] if self.facts.get("log_floor") else []
        self.target = Target(like.cohort.model_copy(update={"logged": logged}), rule, like.settings)

    def predict(self, name: str) -> tuple[Predicted, Row]:
        """The predictions of the feature set `name`, and what there is to say of them."""
        patients, endpoint = self.target.known
        if type(endpoint).__name__ != self.facts.get("kind", Binary.__name__):
            raise NoEstimateError("The outcome is of another kind here than in the model's cohort.")
        variables = [
            Variable(n, kind, tuple(levels), None, *floor)
            for n, kind, levels, *floor in self.facts["sets"][name]
        ]
        table = patients[[]].assign(
            **{v.name: _as_trained(self.target.cohort, patients, v) for v in variables}
        )
        matrix, prefix = Features.of(table, variables).matrix, f"{self._index}.{name}."
        stored = {
            k.removeprefix(prefix): a for k, a in self._arrays.items() if k.startswith(prefix)
        }
        if is_forest := "roots" in stored:
            predicted = Predicted(votes := FrozenForest(**stored).predict(matrix), votes)
        else:
            predicted = endpoint.predict(Regression(**stored), matrix)
        lacking = ", ".join(
            f"{key} in {count}" for key, count in table.isna().sum().items() if count
        )
        return predicted, {
            "model": "forest" if is_forest else "regression",
            "predictors": ", ".join(v.label for v in variables if ":" not in v.name) or None,
            "caution": f"The other cohort's median stands in for: {lacking}." if lacking else None,
        }


def imported_outcomes(reference: Model, like: Target) -> Iterator[ImportedOutcome]:
    return (ImportedOutcome(reference, i, like) for i in range(len(reference.facts["outcomes"])))


def _as_trained(cohort: StainCohort, patients: pd.DataFrame, trained: Variable) -> pd.Series:
    """This study's values of a predictor. A level that the model has no term for is none."""
    method, is_score, _ = trained.name.partition(":")
    if is_score:
        if method not in cohort.model_ids:
            raise NoEstimateError(f"The model needs {method} scores, and this study has none.")
        return patients.reindex(columns=[trained.name])[trained.name]
    if trained.name not in patients:
        raise NoEstimateError(f"The model needs {trained.name}, which clinical.csv does not give.")
    values = patients[trained.name]
    if trained.name in cohort.columns:
        require_usable(own := cohort.variable(trained.name, list(patients.index)))
        if trained.kind == "continuous" and not all(level.isdigit() for level in own.levels):
            raise NoEstimateError(f"The model needs {trained.name} as a number.")
    if trained.kind == "continuous":
        values = values.astype(float)
    else:
        levels = {level.casefold(): level for level in trained.levels}
        texts = values.dropna().map(
            lambda v: f"{v:g}" if isinstance(v, float) else str(v).casefold()
        )
        values = texts.map(levels).astype(object).reindex(values.index)
        if trained.kind == "nominal" and values.notna().any():
            values[texts.index] = values[texts.index].fillna("")
    if values.isna().all():
        known = f" Its levels there were {', '.join(trained.levels)}." if trained.levels else ""
        raise NoEstimateError(f"No patient has a value of {trained.name} that it can use.{known}")
    return values
