"""Design matrices, and the checks that come before any fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from renal_assets.statistics.variables import NoEstimateError, Variable, require_usable

Floats = NDArray[np.float64]
MIN_PATIENTS = 10
_MIN_SPARE_PATIENTS = 5


def complete_cases(patients: pd.DataFrame, variables: Sequence[Variable]) -> pd.DataFrame:
    """The patients who have all of `variables`."""
    require_usable(*variables)
    return patients.dropna(subset=[variable.name for variable in variables])


def require_patients(count: int) -> None:
    if count < MIN_PATIENTS:
        raise NoEstimateError(f"{count} patients have the values; {MIN_PATIENTS} are needed.")


def require_spread(values: Floats, what: str) -> None:
    if is_constant(values):
        raise NoEstimateError(f"{what} is the same in every patient.")


def is_constant(values: Floats) -> bool:
    """Rounding error is no spread."""
    return bool(np.ptp(values) <= 1e-12 * max(1.0, np.abs(values).max()))


def indicators(values: pd.Series, levels: Sequence[str]) -> Floats:
    """(n, levels) zeros and ones."""
    return np.asarray(values.to_numpy(object)[:, None] == np.array(levels, object), float)


def covariate_columns(patients: pd.DataFrame, covariates: Sequence[Variable]) -> Floats:
    """(n, p) standardized columns. A covariate that does not vary here adds none."""
    blocks = [np.empty((len(patients), 0))]
    for covariate in covariates:
        values = patients[covariate.name]
        if covariate.kind != "continuous":
            blocks.append(indicators(values, sorted(set(values))[1:]))
        elif not is_constant(numbers := values.to_numpy(float)):
            blocks.append(((numbers - numbers.mean()) / numbers.std())[:, None])
    return np.hstack(blocks)


def with_intercept(*blocks: Floats) -> Floats:
    """The blocks side by side and a column of ones, provided that each column can be estimated."""
    matrix = np.column_stack([*blocks, np.ones(len(blocks[0]))])
    if len(matrix) < matrix.shape[1] + _MIN_SPARE_PATIENTS:
        raise NoEstimateError(f"{len(matrix)} patients are too few for {matrix.shape[1]} terms.")
    if np.linalg.matrix_rank(matrix, tol=1e-8) < matrix.shape[1]:
        raise NoEstimateError("The terms cannot be told apart: one follows from the others.")
    return matrix
