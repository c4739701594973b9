"""Hold out some of the clustered images, and measure how well a classifier finds their clusters."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

Rows = NDArray[np.intp]
MIN_GROUPS = 3


class Split(NamedTuple):
    train: Rows
    validation: Rows
    test: Rows


def split(labels: Rows, groups: NDArray[Any], random_state: int) -> Split:
    """About 64, 16 and 20 in 100, alike in their labels, with no group in two parts."""

    def fifth_of(rows: Rows) -> tuple[Rows, Rows]:
        count = min(5, len(np.unique(groups[rows])))
        folds = StratifiedGroupKFold(count, shuffle=True, random_state=random_state)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of a cluster smaller than the folds
            parts = [p for p in folds.split(rows, labels[rows], groups[rows]) if len(p[1])]
        rest, fifth = min(parts, key=lambda part: abs(len(part[1]) / len(rows) - 0.2))
        return rows[rest], rows[fifth]

    rest, test = fifth_of(np.arange(len(labels)))
    return Split(*fifth_of(rest), test)


def aurocs(labels: Rows, probabilities: NDArray[Any]) -> dict[str, float]:
    """Prevalence-weighted AUROCs over the clusters among `labels`; none if there is only one."""
    present = np.unique(labels)
    if len(present) < 2:
        return {}
    scores = probabilities[:, present].astype(np.float64) + 1e-30
    scores /= scores.sum(axis=1, keepdims=True)
    scores = scores[:, 1] if len(present) == 2 else scores
    return {
        f"auroc_{name}": float(roc_auc_score(labels, scores, multi_class=name, average="weighted"))
        for name in ("ovr", "ovo")
    }
