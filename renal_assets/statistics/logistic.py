"""The logistic regression that a clinician would fit, as a comparator."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from renal_assets.statistics.design import Floats
from renal_assets.statistics.forests import Rows

Splits = Sequence[tuple[Rows, Rows]]


def held_out_probabilities(matrix: Floats, truth: NDArray[np.bool_], splits: Splits) -> Floats:
    """Each patient's mean over the models that did not see them. A light ridge keeps it finite."""
    imputer = SimpleImputer(strategy="median", keep_empty_features=True)
    model = make_pipeline(imputer, StandardScaler(), LogisticRegression(max_iter=1000))
    total, times = np.zeros((2, len(truth)))
    for train, test in splits:
        # At the whole cohort's prevalence, or a fold with more cases would score all of them lower.
        shift = logit(truth.mean()) - logit(truth[train].mean())
        model.fit(matrix[train], truth[train])
        total[test] += expit(model.decision_function(matrix[test]) + shift)
        times[test] += 1
    return np.asarray(total / times)
