"""Linear models: a value on a score, and a value across groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from renal_assets.statistics.design import (
    Floats,
    covariate_columns,
    indicators,
    require_patients,
    require_spread,
    with_intercept,
)
from renal_assets.statistics.dunnett import Dunnett
from renal_assets.statistics.variables import NoEstimateError, Variable

Row = dict[str, Any]
_SMALL_GROUP = 5
_MAX_LEVERAGE = 0.5


def regress(response: pd.Series, score: pd.Series, covariates: Floats) -> Row:
    """The change in `response` per unit of `score`, with its 95% interval. None may be missing."""
    values, scores = response.to_numpy(float), score.to_numpy(float)
    require_spread(scores, "The score")
    require_spread(values, "The variable")
    spread = scores.std(ddof=1)
    standard = (scores - scores.mean()) / spread
    fit = _fit(values, with_intercept(standard, covariates))
    low, high = fit.conf_int()[0] / spread
    dominated = (standard**2).max() / (len(scores) - 1) > _MAX_LEVERAGE
    return {
        "estimate": fit.params[0] / spread,
        "se": fit.bse[0] / spread,
        "ci_low": low,
        "ci_high": high,
        "p": fit.pvalues[0],
        "r2": fit.rsquared,
        "score_sd": spread,
        "caution": "One patient holds over half of the score's variance." if dominated else None,
    }


def compare_groups(
    response: pd.Series, patients: pd.DataFrame, groups: Variable, covariates: Sequence[Variable]
) -> list[Row]:
    """An ANOVA row, and with over two groups a Dunnett row for each against the first.

    A group of one patient is left out, as in Sato et al. None of the values may be missing.
    """
    sizes = patients[groups.name].value_counts()
    levels = [level for level in groups.levels if sizes.get(level, 0) > 1]
    lone = [level for level in groups.levels if sizes.get(level, 0) == 1]
    if len(levels) < 2:
        raise NoEstimateError(f"Under two levels of {groups.name} have more than one patient.")
    kept = patients[groups.name].isin(levels)
    patients, values = patients[kept], response[kept].to_numpy(float)
    require_patients(len(patients))
    require_spread(values, "The value compared")
    contrasts = indicators(patients[groups.name], levels[1:])
    fit = _fit(values, with_intercept(contrasts, covariate_columns(patients, covariates)))
    count = len(levels) - 1
    cautions = [f"Left out, with one patient each: {', '.join(lone)}."] if lone else []
    if small := [level for level in levels if sizes[level] < _SMALL_GROUP]:
        cautions.append(f"Under {_SMALL_GROUP} patients in: {', '.join(small)}.")
    shared = {"n": len(patients), "caution": " ".join(cautions) or None}
    overall = float(fit.f_test(np.eye(count, len(fit.params))).pvalue)
    anova = shared | {"test": "anova", "p": overall, "r2": fit.rsquared}

    def difference(index: int, half_width: float) -> Row:
        estimate = fit.params[index]
        limits = {"ci_low": estimate - half_width, "ci_high": estimate + half_width}
        names = {"level": levels[index + 1], "reference": levels[0]}
        return names | {"estimate": estimate, "se": fit.bse[index]} | limits

    if count == 1:
        return [anova | difference(0, np.ptp(fit.conf_int()[0]) / 2)]
    dunnett = Dunnett(fit.normalized_cov_params[:count, :count], fit.df_resid)
    rows = [anova]
    for index in range(count):
        test = {"test": "dunnett", "p": dunnett.p(fit.tvalues[index])}
        rows.append(shared | test | difference(index, dunnett.critical() * fit.bse[index]))
    rows += [
        {"test": "dunnett", "level": level, "n": 1, "reason": "This level has one patient."}
        for level in lone
    ]
    return rows


def _fit(values: Floats, matrix: Floats) -> Any:
    fit = OLS(values, matrix, hasconst=True).fit()
    if fit.ssr <= 1e-20 * fit.centered_tss:
        raise NoEstimateError("The fit is perfect, which leaves no error to judge it by.")
    return fit
