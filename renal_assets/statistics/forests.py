"""A random forest on named features, which learns its imputation from its training patients."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from renal_assets.statistics.design import Floats, Rows
from renal_assets.statistics.frozen_forest import FrozenForest
from renal_assets.statistics.predictors import Features, medians
from renal_assets.statistics.variables import Row

TREES = 100
_SHUFFLES = 3


class Forest:
    """Fitted to the patients `rows`, on the features whose indices are `chosen`."""

    def __init__(
        self,
        features: Features,
        chosen: Rows,
        truth: NDArray[np.bool_],
        rows: Rows,
        seed: int,
        out_of_bag: bool = False,
    ) -> None:
        columns = np.isin(features.owners, chosen)
        self.chosen, self._owners, self._seed = chosen, features.owners[columns], seed
        matrix = features.columns(chosen)
        self._medians = medians(matrix[rows])
        self._matrix = np.where(np.isnan(matrix), self._medians, matrix).astype(np.float32)
        self._truth, self._trained_share = truth, truth[rows].mean()
        self._forest = RandomForestClassifier(TREES, oob_score=out_of_bag, random_state=seed)
        self._forest.fit(self._matrix[rows], truth[rows])

    def predict(self, rows: Rows) -> Floats:
        """Probabilities, moved from the training patients' prevalence to the whole cohort's.

        Otherwise a fold that holds more cases would score all of them lower.
        """
        votes, share = self._votes(self._matrix[rows]), self._truth.mean()
        case = votes * share / self._trained_share
        return np.asarray(case / (case + (1 - votes) * (1 - share) / (1 - self._trained_share)))

    def frozen(self) -> FrozenForest:
        return FrozenForest.of([tree.tree_ for tree in self._forest.estimators_], self._medians)

    def out_of_bag(self) -> Floats:
        return np.asarray(self._forest.oob_decision_function_[:, 1])

    def gini(self) -> Floats:
        """The share of the fall in impurity that is owed to each of `chosen`."""
        totals = np.bincount(self._owners, self._forest.feature_importances_)
        return np.asarray(totals[self.chosen], float)

    def permutation(self, rows: Rows) -> Floats:
        """For each of `chosen`, the rise in the Brier score of `rows`, summed over them, when
        its values are taken from other patients."""
        random, own = np.random.default_rng(self._seed), np.tile(rows, _SHUFFLES)
        intact = self._matrix[own]
        donors = self._matrix[random.integers(len(self._matrix), size=len(own))]

        def loss(matrix: NDArray[np.float32]) -> float:
            return float(((self._votes(matrix) - self._truth[own]) ** 2).sum() / _SHUFFLES)

        swapped = [np.where(self._owners == feature, donors, intact) for feature in self.chosen]
        votes = self._votes(np.vstack(swapped)).reshape(len(swapped), -1)
        return np.asarray(((votes - self._truth[own]) ** 2).sum(axis=1) / _SHUFFLES - loss(intact))

    def _votes(self, matrix: NDArray[np.float32]) -> Floats:
        # The forest's own predict_proba spends most of its time on dispatch at these sizes.
        trees = self._forest.estimators_
        return np.asarray(sum(tree.tree_.predict(matrix)[:, 1] for tree in trees) / len(trees))


class Importances:
    """Of each named feature, over the forests of one feature set."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._sums = names, np.zeros((3, len(names)))
        self._forests = self._patients = 0

    def add(self, forest: Forest, held_out: Rows | None) -> None:
        ones = np.ones(len(forest.chosen))
        rise = ones * np.nan if held_out is None else forest.permutation(held_out)
        self._sums[:, forest.chosen] += [forest.gini(), rise, ones]
        self._forests += 1
        self._patients += 1 if held_out is None else len(held_out)

    def rows(self) -> list[Row]:
        means = self._sums.T / [self._forests, self._patients, self._forests]
        table = pd.DataFrame(means, columns=["gini", "permutation", "selected"])
        table = table.assign(feature=self._names)[table["selected"] > 0]
        ranks = table[["gini", "permutation"]].rank(method="min", ascending=False)
        return list(table.join(ranks.add_suffix("_rank")).to_dict("records"))
