"""The cohort that an exported model came from: its scores' quantiles, and its outcome models."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from renal_assets.methods.clinical.outcomes import Target, targets
from renal_assets.methods.clinical.patients import StainCohort, published_cohort
from renal_assets.methods.scores.quantiles import PERCENTILES, artefacts_of
from renal_assets.results.models import Model
from renal_assets.statistics.design import Floats
from renal_assets.statistics.forests import Features
from renal_assets.statistics.frozen_forest import FrozenForest
from renal_assets.statistics.variables import NoEstimateError, Variable, require_usable
from renal_assets.steps.state import StudyState
from renal_assets.study.analysis_settings import Outcome

Row = dict[str, Any]


def make_reference(state: StudyState, stain: str, scores: pd.DataFrame) -> Model:
    """From the stain's rows of scores, and forests fitted to all of its patients."""
    quantiles = [
        [method, feature, len(own), np.percentile(own, PERCENTILES).tolist()]
        for (method, feature), own in scores.groupby(["method", "feature"])["score"]
    ]
    arrays, outcomes = dict[str, Any](), list[Row]()
    cohort = published_cohort(state).stains.get(stain)
    for target in targets(cohort, state.study.settings) if cohort else ():
        try:
            truth = target.truth(target.patients())
            forests = target.predictor(truth).final_forests()
        except NoEstimateError:
            continue
        for name, (_, forest) in forests.items():
            arrays |= {f"{len(outcomes)}.{name}.{key}": a for key, a in vars(forest).items()}
        sets = {
            name: [[v.name, v.kind, v.levels] for v in variables]
            for name, (variables, _) in forests.items()
        }
        sizes = {"n": len(truth), "prevalence": float(truth.mean())}
        outcomes.append(
            {"rule": target.outcome.model_dump(), "name": target.name, "sets": sets} | sizes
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
    """One outcome's forests, applied to this study's patients as they were fitted elsewhere."""

    def __init__(self, reference: Model, index: int, like: Target) -> None:
        self._arrays, self._index = reference.arrays, index
        self.facts: Row = reference.facts["outcomes"][index]
        self.target = Target(like.cohort, Outcome(**self.facts["rule"]), like.settings)

    def predict(self, name: str, patients: pd.DataFrame) -> tuple[Floats, str | None]:
        """The probabilities of the feature set `name`, and a caution if values are missing."""
        variables = [
            Variable(n, kind, tuple(levels)) for n, kind, levels in self.facts["sets"][name]
        ]
        table = patients[[]].assign(
            **{v.name: _as_trained(self.target.cohort, patients, v) for v in variables}
        )
        stored = (self._arrays[f"{self._index}.{name}.{f.name}"] for f in fields(FrozenForest))
        probabilities = FrozenForest(*stored).predict(Features.of(table, variables).matrix)
        lacking = [f"{key} in {count}" for key, count in table.isna().sum().items() if count]
        note = f"The other cohort's median stands in for: {', '.join(lacking)}."
        return probabilities, note if lacking else None


def imported_outcomes(reference: Model, like: Target) -> Iterator[ImportedOutcome]:
    return (ImportedOutcome(reference, i, like) for i in range(len(reference.facts["outcomes"])))


def _as_trained(cohort: StainCohort, patients: pd.DataFrame, trained: Variable) -> pd.Series:
    """This study's values of a predictor. A level that the forest never saw is missing."""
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
        values = values.map(
            lambda v: levels.get(f"{v:g}" if isinstance(v, float) else str(v).casefold())
        )
    if values.isna().all():
        known = f" Its levels there were {', '.join(trained.levels)}." if trained.levels else ""
        raise NoEstimateError(f"No patient has a value of {trained.name} that it can use.{known}")
    return values
