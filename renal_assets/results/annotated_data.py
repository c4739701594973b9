"""Rows of a table and their features, as AnnData."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray


def annotated(rows: pd.DataFrame, points: NDArray[np.float32], index: str) -> AnnData:
    """Each is named by its slide and its `index` there. Text and clusters are categories."""
    obs = rows.dropna(axis="columns", how="all")
    for name in {*obs.select_dtypes("str"), "word", "cluster"}.intersection(obs):
        codes, values = obs[name].factorize(sort=True)
        obs[name] = pd.Categorical.from_codes(codes, _names(values))
    obs.index = _names(rows["slide_id"] + ":" + rows[index].astype(str))
    var = pd.DataFrame(index=_names(range(1, points.shape[1] + 1)))
    return AnnData(points, obs, var, obsm={"spatial": rows[["x", "y"]].to_numpy(float)})


def _names(values: Iterable[object]) -> pd.Index:
    """AnnData does not write pandas' own type of text."""
    return pd.Index([str(value) for value in values], dtype=object)
