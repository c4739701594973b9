"""Named predictors as a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from renal_assets.statistics.design import Floats, Rows, as_numbers, indicators, is_constant
from renal_assets.statistics.variables import Variable


@dataclass(frozen=True)
class Features:
    """A matrix with NaN for what is missing. `owners` gives each column's index in `variables`."""

    variables: tuple[Variable, ...]
    matrix: Floats
    owners: Rows

    @classmethod
    def of(cls, patients: pd.DataFrame, variables: Sequence[Variable]) -> Self:
        """A nominal variable takes a column per level; any other takes one."""
        blocks = []
        for variable in variables:
            values = patients[variable.name]
            if variable.kind == "continuous":
                block = as_numbers(values, variable)[:, None]
            else:
                block = indicators(values, variable.levels)
                if variable.kind != "nominal":
                    block = block @ np.arange(len(variable.levels), dtype=float)[:, None]
            block[values.isna().to_numpy()] = np.nan
            blocks.append(block)
        owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        return cls(tuple(variables), np.hstack(blocks), owners)

    def columns(self, chosen: Rows) -> Floats:
        return self.matrix[:, np.isin(self.owners, chosen)]


def medians(matrix: Floats) -> Floats:
    """Of each column, or 0 for one with no value."""
    known = np.where(np.isnan(matrix).all(axis=0), 0, matrix)
    return np.asarray((np.nanmedian if np.isnan(known).any() else np.median)(known, axis=0))


def varies(patients: pd.DataFrame, variable: Variable) -> bool:
    values = patients[variable.name].dropna()
    if variable.kind == "continuous" and len(values):
        return not is_constant(values.to_numpy(float))
    return bool(variable.levels and values.nunique() > 1)
