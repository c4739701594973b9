"""One outcome's ladder of models: clinical, with a pathologist's counts, and with the scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.model_selection import LeaveOneGroupOut, RepeatedStratifiedKFold

from renal_assets.statistics.design import MIN_EVENTS, Floats, Rows, as_numbers
from renal_assets.statistics.endpoints import MIN_PATIENTS, Binary, Continuous, Endpoint, Predicted
from renal_assets.statistics.forests import Forest, Importances
from renal_assets.statistics.frozen_forest import FrozenForest
from renal_assets.statistics.predictors import Features, varies
from renal_assets.statistics.ridge import Regression
from renal_assets.statistics.variables import NoEstimateError, Row, Variable, require_usable

CLINICAL, PATHOLOGY = "clinical", "clinical + pathology"
HISTOLOGY, COMBINED, TOP_7 = "histology", "combined", "top7"
LOGISTIC = " (logistic)"
"""Ends the name of a regression that stands beside forests, which can ruin one good predictor."""
_FOLDS, _TOP, _OUT_OF_BAG_REPEATS = 10, 7, 10
Splits = Sequence[tuple[Rows, Rows]]


def rung(feature_set: str) -> int:
    """0 for clinical models and ready-made scores, 1 with the pathologist, 2 with the scores."""
    rungs = {PATHOLOGY: 1, HISTOLOGY: 2, COMBINED: 2, TOP_7: 2}
    return rungs.get(feature_set.removesuffix(LOGISTIC), 0)


@dataclass
class Validation:
    """By feature set: the held-out predictions and rows of importances, or the reason for none."""

    predicted: dict[str, Predicted] = field(default_factory=dict)
    importances: dict[str, list[Row]] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def below(self, level: int) -> dict[str, Predicted]:
        return {name: own for name, own in self.predicted.items() if rung(name) < level}


@dataclass(frozen=True)
class Ladder:
    """`counted` are a pathologist's grades, or those of the `scores` that stand for them."""

    clinical: Sequence[Variable]
    scores: Sequence[Variable]
    counted: Sequence[Variable] = ()


class Predictor:
    """Validates the models of one outcome. Only a binary one can have `forests`.

    Raises:
        NoEstimateError: There are too few patients, or too few with the outcome.
    """

    def __init__(
        self,
        patients: pd.DataFrame,
        endpoint: Endpoint,
        ladder: Ladder,
        forests: bool = False,
        random_state: int = 0,
    ) -> None:
        endpoint.require(MIN_PATIENTS)
        self._endpoint, self._seed, self._reasons = endpoint, random_state, dict[str, str]()
        self._forests = forests and isinstance(endpoint, Binary)
        scores = [v for v in ladder.scores if varies(patients, v)]
        clinical, counted = (
            [v for v in own if v.blocked or varies(patients, v)]
            for own in (ladder.clinical, ladder.counted)
        )
        self._free = {*clinical, *counted}
        sets = {CLINICAL: clinical, PATHOLOGY: [*clinical, *counted], HISTOLOGY: scores}
        sets[COMBINED] = [*clinical, *counted, *scores]
        if not counted:
            del sets[PATHOLOGY]
        if not scores:
            self._reasons |= dict.fromkeys(
                (HISTOLOGY, COMBINED), "No score differs between patients."
            )
        if not clinical:
            lacking = (CLINICAL,) if counted else (CLINICAL, COMBINED)
            self._reasons |= dict.fromkeys(lacking, "There is no clinical predictor.")
        for name, variables in sets.items():
            try:
                require_usable(*variables)
            except NoEstimateError as error:
                self._reasons[name] = str(error)
        sets = {name: own for name, own in sets.items() if name not in self._reasons}
        if not sets:
            raise NoEstimateError(self._reasons[HISTOLOGY])
        every = list(dict.fromkeys(v for own in sets.values() for v in own))
        self._features = Features.of(patients, every)
        self._sets = {k: np.flatnonzero([v in own for v in every]) for k, own in sets.items()}

    def cross_validate(self, repeats: int = 3) -> Validation:
        """Stratified folds. Imputation, the penalty and the top 7 see only the training folds."""
        return self._held_out(self._folds(repeats))

    def leave_one_site_out(self, sites: pd.Series) -> Validation:
        if sites.isna().any():
            raise NoEstimateError(f"The site of {sites.isna().sum()} patients is not known.")
        splits = list(LeaveOneGroupOut().split(sites, groups=sites.to_numpy(str)))
        try:
            for train, _ in splits:
                self._endpoint.among(train).require(0)
        except NoEstimateError as error:
            raise NoEstimateError(f"Without one of the sites, {error}") from None
        return self._held_out(splits)

    def out_of_bag(self) -> Validation:
        """Lee et al.'s protocol, which chooses the top 7 on the patients that it then tests."""
        tally, everyone = _Tally(self._features), np.arange(len(self._endpoint))
        for repeat in range(_OUT_OF_BAG_REPEATS):
            for name, forest in self._grown(everyone, repeat, out_of_bag=True):
                tally.add(name, everyone, Predicted(votes := forest.out_of_bag(), votes))
                tally.importances[name].add(forest, None)
        self._add_regressions(tally, self._folds(1))
        return tally.result(self._reasons)

    def final_models(self) -> dict[str, tuple[list[Variable], Regression | FrozenForest]]:
        """By feature set, the predictors and a model fitted to every patient."""
        everyone = np.arange(len(self._endpoint))
        found: dict[str, tuple[Rows, Regression | FrozenForest]] = {
            name: (self._sets[own], self._regression(own, everyone))
            for name, own in self._regressed().items()
        }
        found |= {name: (own.chosen, own.frozen()) for name, own in self._grown(everyone, 0)}
        variables = self._features.variables
        return {k: ([variables[i] for i in chosen], model) for k, (chosen, model) in found.items()}

    def predictors(self, name: str) -> list[Variable]:
        """Those of a feature set that are not among the scores at large."""
        own = self._sets.get(name.removesuffix(LOGISTIC), np.arange(len(self._features.variables)))
        variables = [self._features.variables[index] for index in own]
        return [] if name == HISTOLOGY else [v for v in variables if v in self._free]

    def kind_of(self, name: str) -> str:
        return "regression" if name in self._regressed() else "forest"

    def _folds(self, repeats: int) -> Splits:
        strata = self._endpoint.strata()
        if (~strata).sum() < MIN_EVENTS:  # nearly all have the event
            strata = np.ones_like(strata)
        folds = min(_FOLDS, *np.unique(strata, return_counts=True)[1])
        splitter = RepeatedStratifiedKFold(
            n_splits=folds, n_repeats=repeats, random_state=self._seed
        )
        return list(splitter.split(strata, strata))

    def _held_out(self, splits: Splits) -> Validation:
        tally = _Tally(self._features)
        for fold, (train, test) in enumerate(splits):
            for name, forest in self._grown(train, fold):
                tally.add(name, test, Predicted(votes := forest.predict(test), votes))
                tally.importances[name].add(forest, test)
        self._add_regressions(tally, splits)
        found = tally.result(self._reasons)
        for name, own in self._regressed().items():
            found.importances[name] = self._terms(own)
        return found

    def _regressed(self) -> dict[str, str]:
        """By the name that it goes under, each set that gets a regression."""
        if self._forests:
            return {name + LOGISTIC: name for name in self._sets if rung(name) < 2}
        return {name: name for name in self._sets}

    def _add_regressions(self, tally: "_Tally", splits: Splits) -> None:
        for name, own in self._regressed().items():
            matrix = self._features.columns(self._sets[own])
            for train, test in splits:
                model = self._regression(own, train)
                tally.add(name, test, self._endpoint.predict(model, matrix[test], train))

    def _regression(self, name: str, rows: Rows) -> Regression:
        owners = self._features.owners[np.isin(self._features.owners, self._sets[name])]
        free = set() if name == HISTOLOGY else self._free
        penalized = np.array([own not in free for own in self._features.variables])[owners]
        matrix = self._features.columns(self._sets[name])[rows]
        return self._endpoint.among(rows).fit(Regression.scaled_to(matrix, penalized), matrix)

    def _terms(self, name: str) -> list[Row]:
        """Of the regression on every patient."""
        model = self._regression(name, np.arange(len(self._endpoint)))
        terms = [
            (variable.name, level)
            for variable in (self._features.variables[index] for index in self._sets[name])
            for level in (variable.levels if variable.kind == "nominal" else [None])
        ]
        table = pd.DataFrame(terms, columns=["feature", "level"], dtype=object).assign(
            coefficient=model.coefficients[0, :-1], mean=model.means, sd=model.deviations
        )
        table["coefficient_rank"] = table["coefficient"].abs().rank(method="min", ascending=False)
        return list(table[np.isfinite(table["sd"])].to_dict("records"))

    def _grown(
        self, rows: Rows, turn: int, out_of_bag: bool = False
    ) -> Iterator[tuple[str, Forest]]:
        if not self._forests:
            return
        seed, truth = (self._seed + turn) % 2**32, self._endpoint.strata()
        for name, chosen in self._sets.items():
            widest = Forest(self._features, chosen, truth, rows, seed, out_of_bag)
            yield name, widest
        if HISTOLOGY in self._sets:
            top = np.sort(widest.chosen[np.argsort(-widest.gini(), kind="stable")[:_TOP]])
            yield TOP_7, Forest(self._features, top, truth, rows, seed, out_of_bag)


def as_it_is(patients: pd.DataFrame, score: Variable, endpoint: Endpoint) -> tuple[Predicted, str]:
    """A ready-made score, with what there is to say of it. Nothing is fitted but its direction."""
    require_usable(score)
    if score.kind == "nominal" or isinstance(endpoint, Continuous) or not varies(patients, score):
        raise NoEstimateError(f"{score.name} cannot rank these patients for this outcome.")
    values: Floats = as_numbers(patients[score.name], score)
    missing = np.isnan(values)
    values = np.where(missing, np.nanmedian(values), values)
    notes = [f"The median stands in for {missing.sum()} patients."] * bool(missing.any())
    if endpoint.discrimination(values).estimate < 0.5:
        values, notes = -values, [*notes, "A lower score was taken as the higher risk."]
    return Predicted(values, np.full(len(values), np.nan)), " ".join(notes)


class _Tally:
    """Sums over folds and repeats, by feature set."""

    def __init__(self, features: Features) -> None:
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros((3, len(features.matrix))))
        names = [variable.name for variable in features.variables]
        self.importances: dict[str, Importances] = defaultdict(lambda: Importances(names))

    def add(self, name: str, rows: Rows, predicted: Predicted) -> None:
        self._sums[name][:, rows] += [*predicted, np.ones(len(rows))]

    def result(self, reasons: dict[str, str]) -> Validation:
        return Validation(
            {name: Predicted(*sums[:2] / sums[2]) for name, sums in self._sums.items()},
            {name: own.rows() for name, own in self.importances.items()},
            dict(reasons),
        )
