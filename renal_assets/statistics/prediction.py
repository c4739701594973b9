"""How well clinical features, histology and both predict a yes-or-no outcome."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import LeaveOneGroupOut, RepeatedStratifiedKFold

from renal_assets.statistics.design import Floats, is_constant
from renal_assets.statistics.forests import Features, Forest, Rows
from renal_assets.statistics.frozen_forest import FrozenForest
from renal_assets.statistics.linear import Row
from renal_assets.statistics.logistic import Splits, held_out_probabilities
from renal_assets.statistics.roc import auc, auc_gain
from renal_assets.statistics.variables import NoEstimateError, Variable, require_usable

LOGISTIC = "clinical (logistic)"
FEATURE_SETS = ("clinical", "histology", "combined", "top7", LOGISTIC)
MIN_PATIENTS, MIN_PER_CLASS = 20, 5
_FOLDS, _TOP, _OUT_OF_BAG_REPEATS = 10, 7, 10


@dataclass
class Validation:
    """By feature set: each patient's held-out probability, and rows of importances.

    A set that has neither is in `reasons`.
    """

    probabilities: dict[str, Floats] = field(default_factory=dict)
    importances: dict[str, list[Row]] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def comparator(self, truth: NDArray[np.bool_], name: str) -> Floats | None:
        """The better clinical model: a forest can ruin one good predictor, and noise then gains."""
        clinical = self.probabilities.keys() & {"clinical", LOGISTIC}
        others = [] if name in clinical else [self.probabilities[n] for n in sorted(clinical)]
        return max(others, key=lambda found: auc(truth, found).estimate, default=None)


class Predictor:
    """Validates random forests for one outcome.

    Args:
        patients: A row per patient, with a column for each of `clinical` and `histology`.
        truth: (n,) the outcome.

    Raises:
        NoEstimateError: There are too few patients, or too few of one class.
    """

    def __init__(
        self,
        patients: pd.DataFrame,
        truth: NDArray[np.bool_],
        clinical: Sequence[Variable],
        histology: Sequence[Variable],
        random_state: int = 0,
    ) -> None:
        cases, count = int(truth.sum()), len(truth)
        if count < MIN_PATIENTS or min(cases, count - cases) < MIN_PER_CLASS:
            raise NoEstimateError(
                f"{cases} of {count} patients have the outcome. A model needs {MIN_PATIENTS} "
                f"patients, {MIN_PER_CLASS} with it and {MIN_PER_CLASS} without."
            )
        self._truth, self._seed = truth, random_state
        self._reasons: dict[str, str] = {}
        histology = [v for v in histology if _varies(patients, v)]
        try:
            require_usable(*clinical)
        except NoEstimateError as error:
            clinical, self._reasons = (
                [],
                dict.fromkeys(("clinical", LOGISTIC, "combined", "top7"), str(error)),
            )
        clinical = [v for v in clinical if _varies(patients, v)]
        if not histology:
            self._reasons |= dict.fromkeys(
                ("histology", "combined", "top7"), "No score differs between patients."
            )
        if not clinical:
            none = dict.fromkeys(
                ("clinical", LOGISTIC, "combined"), "There is no clinical predictor."
            )
            self._reasons = none | self._reasons
        if not clinical and not histology:
            raise NoEstimateError("No score differs between patients.")
        self._variables = [*clinical, *histology]
        self._features = Features.of(patients, self._variables)
        every = np.arange(len(clinical) + len(histology))
        sets = {"clinical": every[: len(clinical)], "histology": every[len(clinical) :]}
        self._sets = {
            k: v for k, v in (sets | {"combined": every}).items() if k not in self._reasons
        }

    def cross_validate(self, repeats: int = 3) -> Validation:
        """Stratified folds. Imputation and the choice of the top 7 see only the training folds."""
        return self._held_out(self._folds(repeats))

    def _folds(self, repeats: int) -> Splits:
        folds = min(_FOLDS, self._truth.sum(), (~self._truth).sum())
        splitter = RepeatedStratifiedKFold(
            n_splits=folds, n_repeats=repeats, random_state=self._seed
        )
        return list(splitter.split(self._truth, self._truth))

    def leave_one_site_out(self, sites: pd.Series) -> Validation:
        if sites.isna().any():
            raise NoEstimateError(f"The site of {sites.isna().sum()} patients is not known.")
        splits = list(LeaveOneGroupOut().split(self._truth, groups=sites.to_numpy(str)))
        for train, _ in splits:
            if min(self._truth[train].sum(), (~self._truth[train]).sum()) < MIN_PER_CLASS:
                raise NoEstimateError(
                    f"Leaving out one site leaves under {MIN_PER_CLASS} patients of one class."
                )
        return self._held_out(splits)

    def out_of_bag(self) -> Validation:
        """Lee et al.'s protocol, which chooses the top 7 on the patients that it then tests."""
        tally, everyone = (
            _Tally(self._features.names, len(self._truth)),
            np.arange(len(self._truth)),
        )
        for repeat in range(_OUT_OF_BAG_REPEATS):
            for name, forest in self._forests(everyone, repeat, out_of_bag=True):
                tally.add(name, forest, everyone, forest.out_of_bag(), None)
        return self._with_logistic(tally.result(self._reasons), self._folds(1))

    def final_forests(self) -> dict[str, tuple[list[Variable], FrozenForest]]:
        """By feature set, the predictors and a forest fitted to every patient."""
        return {
            name: ([self._variables[index] for index in forest.chosen], forest.frozen())
            for name, forest in self._forests(np.arange(len(self._truth)), 0)
        }

    def _held_out(self, splits: Splits) -> Validation:
        tally = _Tally(self._features.names, len(self._truth))
        for fold, (train, test) in enumerate(splits):
            for name, forest in self._forests(train, fold):
                tally.add(name, forest, test, forest.predict(test), forest.permutation(test))
        return self._with_logistic(tally.result(self._reasons), splits)

    def _with_logistic(self, found: Validation, splits: Splits) -> Validation:
        if "clinical" in self._sets:
            columns = np.isin(self._features.owners, self._sets["clinical"])
            matrix = self._features.matrix[:, columns]
            found.probabilities[LOGISTIC] = held_out_probabilities(matrix, self._truth, splits)
        return found

    def _forests(
        self, rows: Rows, turn: int, out_of_bag: bool = False
    ) -> Iterator[tuple[str, Forest]]:
        seed = (self._seed + turn) % 2**32
        for name, chosen in self._sets.items():
            widest = Forest(self._features, chosen, self._truth, rows, seed, out_of_bag)
            yield name, widest
        if "top7" not in self._reasons:
            top = np.sort(widest.chosen[np.argsort(-widest.gini(), kind="stable")[:_TOP]])
            yield "top7", Forest(self._features, top, self._truth, rows, seed, out_of_bag)


def metrics(
    truth: NDArray[np.bool_],
    probability: Floats,
    clinical: Floats | None = None,
    threshold: float | None = None,
) -> Row:
    """A patient is called positive from `threshold`, or else from the outcome's prevalence."""
    threshold = float(truth.mean()) if threshold is None else threshold
    called = probability >= threshold
    row: Row = dict(zip(("auc", "ci_low", "ci_high"), auc(truth, probability), strict=True))
    if clinical is not None:
        gain = auc_gain(truth, probability, clinical)
        row |= zip(("gain", "gain_ci_low", "gain_ci_high"), gain, strict=True)
    return row | {
        "threshold": threshold,
        "sensitivity": called[truth].mean(),
        "specificity": (~called[~truth]).mean(),
        "accuracy": (called == truth).mean(),
    }


class _Tally:
    """Sums over forests, by feature set."""

    def __init__(self, names: Sequence[str], patients: int) -> None:
        self._names = names
        self._patients: dict[str, Floats] = defaultdict(lambda: np.zeros((2, patients)))
        self._features: dict[str, Floats] = defaultdict(lambda: np.zeros((3, len(names))))
        self._forests: dict[str, int] = defaultdict(int)

    def add(
        self, name: str, forest: Forest, rows: Rows, probability: Floats, loss: Floats | None
    ) -> None:
        ones = np.ones(len(forest.chosen))
        self._patients[name][:, rows] += [probability, np.ones(len(rows))]
        rise = ones * np.nan if loss is None else loss
        self._features[name][:, forest.chosen] += [forest.gini(), rise, ones]
        self._forests[name] += 1

    def result(self, reasons: dict[str, str]) -> Validation:
        result = Validation(reasons=reasons)
        for name, (total, times) in self._patients.items():
            result.probabilities[name] = total / times
            gini, loss, used = self._features[name]
            table = pd.DataFrame(
                {
                    "feature": self._names,
                    "gini": gini / self._forests[name],
                    "permutation": loss / times.sum(),
                    "selected": used / self._forests[name],
                }
            )[used > 0]
            ranks = table[["gini", "permutation"]].rank(method="min", ascending=False)
            result.importances[name] = table.join(ranks.add_suffix("_rank")).to_dict("records")
        return result


def _varies(patients: pd.DataFrame, variable: Variable) -> bool:
    values = patients[variable.name].dropna()
    if variable.kind == "continuous" and len(values):
        return not is_constant(values.to_numpy(float))
    return bool(values.nunique() > 1)
