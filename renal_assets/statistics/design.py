"""Design matrices, and the checks that come before any fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from renal_assets.statistics.variables import NoEstimateError, Survival, Variable

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Flags = NDArray[np.bool_]
MIN_PATIENTS, MIN_EVENTS = 10, 5
CENSORED, EVENT, COMPETING = 0, 1, 2
_MIN_SPARE_PATIENTS = 5


def require_patients(count: int) -> None:
    if count < MIN_PATIENTS:
        raise NoEstimateError(f"It needs {MIN_PATIENTS} patients with the values, and has {count}.")


def require_spread(values: Floats, what: str) -> None:
    if is_constant(values):
        raise NoEstimateError(f"{what} is the same in every patient.")


def is_constant(values: Floats) -> bool:
    """Rounding error is no spread."""
    return bool(np.ptp(values) <= 1e-12 * max(1.0, np.abs(values).max()))


def indicators(values: pd.Series, levels: Sequence[str]) -> Floats:
    """(n, levels) zeros and ones."""
    return np.asarray(values.to_numpy(object)[:, None] == np.array(levels, object), float)


def as_numbers(values: pd.Series, variable: Variable) -> Floats:
    """With NaN for what is missing. Levels that are no numbers count as 0, 1, 2 and so on."""
    if variable.kind == "continuous":
        numbers = values.to_numpy(float, copy=True)
        if variable.log_floor:
            numbers = np.log(np.where(numbers <= 0, variable.log_floor, numbers))
        return np.asarray(numbers)
    are_numbers = variable.kind == "ordered" and all(map(str.isdecimal, variable.levels))
    places = {level: float(level if are_numbers else i) for i, level in enumerate(variable.levels)}
    return np.asarray(values.map(places), float)


def follow_up(patients: pd.DataFrame, outcome: Survival) -> tuple[Floats, Rows]:
    """Each patient's time, and whether it ends as CENSORED, EVENT or COMPETING."""
    time, ending = patients[outcome.time.name].to_numpy(float), patients[outcome.event.name]
    if (time < 0).any():
        raise NoEstimateError("A time to the event is negative.")
    kinds = [ending == outcome.level, ending.isin(outcome.competing)]
    return time, np.select(kinds, [EVENT, COMPETING], CENSORED)


def covariate_columns(patients: pd.DataFrame, covariates: Sequence[Variable]) -> Floats:
    """(n, p) standardized columns. A covariate that does not vary here adds none."""
    blocks = [np.empty((len(patients), 0))]
    for covariate in covariates:
        values = patients[covariate.name]
        if covariate.kind != "continuous":
            blocks.append(indicators(values, sorted(set(values))[1:]))
        elif not is_constant(numbers := as_numbers(values, covariate)):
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
