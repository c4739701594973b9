"""One test's rows: an outcome on a score, or a value across groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from renal_assets.statistics.design import (
    Floats,
    as_numbers,
    covariate_columns,
    indicators,
    require_spread,
)
from renal_assets.statistics.dunnett import Dunnett
from renal_assets.statistics.fits import Fit, Linear, Model
from renal_assets.statistics.imputation import completed_covariates
from renal_assets.statistics.survival import Cox
from renal_assets.statistics.variables import NoEstimateError, Row, Variable

BESIDE = ("estimate", "ci_low", "ci_high", "p")
"""What is repeated of a test that is run again in another way."""
_SMALL_GROUP = 5
_MAX_LEVERAGE = 0.5


@dataclass(frozen=True)
class Sample:
    """The patients of one test. A covariate that some of them lack is imputed."""

    patients: pd.DataFrame
    covariates: Sequence[Variable] = ()
    imputations: int = 0
    seed: int = 0

    def effect(self, model: Model, score: Floats) -> list[Row]:
        """Of a unit of `score` on the model's outcome."""
        standard, spread = _standardized(score)
        fit = self._fit(model, standard)
        dominated = (standard**2).max() / (len(score) - 1) > _MAX_LEVERAGE
        cautions = ["One patient holds over half of the score's variance."] * bool(dominated)
        shares = fit.wald() if isinstance(model, Linear) else {}
        return [shares | fit.term(unit=spread) | {"score_sd": spread} | self._notes(fit, cautions)]

    def groups(self, values: Floats, groups: Variable) -> list[Row]:
        """An ANOVA row, and with over two groups a Dunnett row for each against the first."""
        sizes = self.patients[groups.name].value_counts()
        levels = [level for level in groups.levels if level in sizes]
        if len(levels) < 2:
            raise NoEstimateError(f"Under two levels of {groups.name} have more than one patient.")
        fit = self._fit(Linear(values), indicators(self.patients[groups.name], levels[1:]))
        small = ", ".join(level for level in levels if sizes[level] < _SMALL_GROUP)
        notes = self._notes(fit, [f"Under {_SMALL_GROUP} patients in: {small}."] * bool(small))
        names = [{"level": level, "reference": levels[0]} for level in levels[1:]]
        if len(levels) == 2:
            return [notes | fit.wald() | names[0] | fit.term()]
        dunnett, rows = Dunnett(fit.covariance, fit.df), [notes | fit.wald()]
        for index, named in enumerate(names):
            row: Row = notes | named | fit.term(index, critical=dunnett.critical()) | {"r2": None}
            rows.append(row | {"test": "dunnett", "p": dunnett.p(row["estimate"] / row["se"])})
        return rows

    def trend(self, values: Floats, groups: Variable) -> list[Row]:
        """The change in `values` from one of the ordered levels to the next."""
        steps = as_numbers(self.patients[groups.name], groups)
        require_spread(steps, groups.name)
        fit = self._fit(Linear(values), steps[:, None])
        return [fit.wald() | fit.term() | self._notes(fit, [])]

    def by_subgroup(self, model: Model, score: Floats, subgroup: Variable) -> list[Row]:
        """The score's effect at each level, and the test that they differ, from one model."""
        own, (standard, spread) = self.patients[subgroup.name], _standardized(score)
        levels = [level for level in subgroup.levels if (own == level).any()]
        if len(levels) < 2:
            raise NoEstimateError(f"Under two levels of {subgroup.name} have 10 patients.")
        members = indicators(own, levels)
        adjusted = replace(self, covariates=list(dict.fromkeys([*self.covariates, subgroup])))
        fit = adjusted._fit(_unchecked(model), standard * members)
        differences = np.diff(np.eye(len(levels)), axis=0)
        shared = {"p_interaction": fit.wald(differences)["p"], "score_sd": spread}
        shared["caution"] = " ".join(fit.cautions) or None
        return [
            shared | fit.term(index, spread) | {"subgroup_level": level, "n": int(size)}
            for index, (level, size) in enumerate(zip(levels, members.sum(axis=0), strict=True))
        ]

    def unadjusted(self) -> "Sample":
        return replace(self, covariates=())

    def _n_imputed(self) -> int:
        if not self.imputations:
            return 0
        return int(self.patients[[c.name for c in self.covariates]].isna().any(axis=1).sum())

    def _fit(self, model: Model, terms: Floats) -> Fit:
        if not self._n_imputed():
            return model.fit(terms, covariate_columns(self.patients, self.covariates))
        known = np.column_stack([terms, model.summary()])
        first, *others = completed_covariates(
            self.patients, self.covariates, known, self.imputations, self.seed
        )
        checked = model.fit(terms, first)
        pooled = Fit.pooled([_unchecked(model).fit(terms, own) for own in (first, *others)])
        return replace(pooled, details=checked.details | pooled.details, cautions=checked.cautions)

    def _notes(self, fit: Fit, cautions: list[str]) -> Row:
        caution = " ".join([*cautions, *fit.cautions]) or None
        return fit.details | {"caution": caution, "n_imputed": self._n_imputed() or None}


def _unchecked(model: Model) -> Model:
    return replace(model, checked=False) if isinstance(model, Cox) else model


def _standardized(score: Floats) -> tuple[Floats, float]:
    """A column, and the deviation that it was divided by."""
    require_spread(score, "The score")
    spread = float(score.std(ddof=1))
    return (score[:, None] - score.mean()) / spread, spread
