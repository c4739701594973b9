"""Multiple imputation of covariates: chained equations with predictive mean matching.

Each test needs its own, which knows its score and its outcome. statsmodels' takes seconds a test.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from renal_assets.statistics.design import MIN_PATIENTS, Flags, Floats, Rows, covariate_columns
from renal_assets.statistics.variables import NoEstimateError, Variable

_CYCLES, _DONORS = 5, 5


def completed_covariates(
    patients: pd.DataFrame, covariates: Sequence[Variable], known: Floats, count: int, seed: int
) -> Iterator[Floats]:
    """`count` matrices of the covariates. `known` is (n, q): the rest of the analysis."""
    random, blocks, gaps = np.random.default_rng(seed), [], {}
    for index, covariate in enumerate(covariates):
        missing = patients[covariate.name].isna().to_numpy()
        if (~missing).sum() < MIN_PATIENTS:
            raise NoEstimateError(
                f"Under {MIN_PATIENTS} patients have {covariate.name} to impute from."
            )
        observed = covariate_columns(patients[~missing], [covariate])
        blocks.append(np.zeros((len(patients), observed.shape[1])))
        blocks[index][~missing] = observed
        if missing.any() and observed.size:
            gaps[index] = missing
    known = np.column_stack([known, np.ones(len(known))])
    for _ in range(count):
        for index, missing in gaps.items():
            blocks[index][missing] = random.choice(blocks[index][~missing], missing.sum())
        for _ in range(_CYCLES if len(gaps) > 1 else 1):
            for index, missing in gaps.items():
                others = np.hstack([known, *blocks[:index], *blocks[index + 1 :]])
                values = blocks[index][~missing]
                blocks[index][missing] = values[_donors(values, others, missing, random)]
        yield np.hstack(blocks)


def _donors(values: Floats, others: Floats, missing: Flags, random: np.random.Generator) -> Rows:
    """For each gap, one of the patients whose predicted value is nearest to its own.

    The gaps are predicted from a Bayesian bootstrap, so that the model's own doubt is in them.
    """
    seen, weights = others[~missing], np.sqrt(random.exponential(size=(len(values), 1)))
    fitted = seen @ np.linalg.lstsq(seen, values)[0]
    wanted = others[missing] @ np.linalg.lstsq(seen * weights, values * weights)[0]
    distances = ((wanted[:, None] - fitted) ** 2).sum(axis=2)
    distances += 1e-12 * random.random(distances.shape)  # ties must not favour the first rows
    nearest = np.argpartition(distances, _DONORS, axis=1)[:, :_DONORS]
    return nearest[np.arange(len(nearest)), random.integers(_DONORS, size=len(nearest))]
