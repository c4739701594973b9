"""The patients that the statistics see: one biopsy each, with its scores and clinical values."""

import re
from collections.abc import Collection
from dataclasses import replace

import pandas as pd
from pydantic import BaseModel, Field

from renal_assets.results.layout import ALL_STAINS
from renal_assets.statistics.variables import Variable
from renal_assets.steps.state import StudyState
from renal_assets.study.clinical.load import no_such_variable
from renal_assets.study.clinical.records import Column, find_column

FILE = "cohort.json"
SOURCE = "glomerulus_source"
# With a unit at most, so that no later value is taken for one at the biopsy.
PROTEINURIA = re.compile(
    r"upcr|urine_protein|(baseline_)?(u?acr|albuminuria|urine_albumin(_to)?(_creatinine(_ratio)?)?)"
    r"(_at_biopsy|(_at)?_baseline)?(_m?g_(g|mmol|day|24_?h))?"
)
_NO_SITE = "not given"


class Patient(BaseModel):
    """`scores` is by method and feature. `source` is where the glomeruli came from.

    `flagged` says that one of the slides is unlike its model's, or out of focus. The other
    fields are those of the biopsy's clinical record.
    """

    biopsy_id: str
    site: str | None
    source: str | None = None
    flagged: bool = False
    scores: dict[str, dict[str, float]]
    values: dict[str, float | str | None]
    holds: dict[str, str]
    gaps: dict[str, str]
    course: list[tuple[float, float]]
    is_cut_short: bool


class StainCohort(BaseModel):
    """One stain's patients by id, the study's variables, and each method's model.

    `sourced` are the methods that score glomeruli, and `logged` the variables taken as logarithms.
    """

    columns: dict[str, Column]
    logged: list[str]
    patients: dict[str, Patient] = Field(default_factory=dict)
    model_ids: dict[str, str | None] = Field(default_factory=dict)
    sourced: list[str] = Field(default_factory=list)

    def sources(self) -> list[str]:
        return sorted({patient.source for patient in self.patients.values() if patient.source})

    def source_covariate(self) -> list[Variable]:
        """The glomeruli's source, if it differs between patients."""
        sources = self.sources()
        return [Variable(SOURCE, "nominal", tuple(sources))] if len(sources) > 1 else []

    def site_covariate(self) -> list[Variable]:
        """The site, if there are several. Patients of no known site form a group."""
        sites = sorted({patient.site for patient in self.patients.values() if patient.site})
        return [Variable("site", "nominal", (*sites, _NO_SITE))] if len(sites) > 1 else []

    def flagged(self) -> list[str]:
        return [id_ for id_, patient in self.patients.items() if patient.flagged]

    def why_missing(self) -> dict[str, dict[str, str]]:
        """By derived variable and patient."""
        found: dict[str, dict[str, str]] = {}
        for id_, patient in self.patients.items():
            for name, reason in patient.gaps.items():
                found.setdefault(name, {})[id_] = reason
        return found

    def variable(self, typed: str, among: Collection[str] | None = None) -> Variable:
        """By name or header. It is held up if the value of a patient (`among` these) is."""
        column = find_column(self.columns, typed)
        if (column.name if column else typed.lower()) == "site" and self.site_covariate():
            return self.site_covariate()[0]
        if column is None:
            return Variable(typed, blocked=no_such_variable(typed))
        if column.kind == "date" or column.kind == "text":
            blocked = f"It is read as {column.kind}. Set its kind under [clinical] in study.toml."
            return Variable(column.name, "nominal", blocked=blocked)
        ids = self.patients if among is None else among
        holds = filter(None, (self.patients[id_].holds.get(column.name) for id_ in ids))
        found = Variable(column.name, column.kind, column.levels, next(holds, None))
        return self._as_logarithm(found) if column.name in self.logged else found

    def variables(self) -> list[Variable]:
        """All that can be tested."""
        return [self.variable(n) for n, c in self.columns.items() if c.kind not in ("date", "text")]

    def clinical(self) -> pd.DataFrame:
        columns = {
            name: pd.Series(
                {id_: patient.values.get(name) for id_, patient in self.patients.items()},
                dtype=float if column.kind == "continuous" else object,
            )
            for name, column in self.columns.items()
        }
        columns[SOURCE] = pd.Series({k: v.source for k, v in self.patients.items()}, dtype=object)
        if self.site_covariate():
            sites = {id_: patient.site or _NO_SITE for id_, patient in self.patients.items()}
            columns["site"] = pd.Series(sites, dtype=object)
        return pd.DataFrame(columns, index=list(self.patients))

    def scores(self, method: str) -> pd.DataFrame:
        rows = [patient.scores.get(method, {}) for patient in self.patients.values()]
        return pd.DataFrame(rows, index=list(self.patients), dtype=float)

    def _as_logarithm(self, variable: Variable) -> Variable:
        """A zero counts as half of the least other value."""
        known = (patient.values.get(variable.name) for patient in self.patients.values())
        values = [value for value in known if isinstance(value, float) and value]
        if variable.kind != "continuous" or min(values, default=1) < 0:
            reason = "It has levels or negative values, and so no logarithm. See log in study.toml."
            return replace(variable, blocked=variable.blocked or reason)
        return replace(variable, log_floor=min(values, default=1) / 2)


class Cohort(BaseModel):
    stains: dict[str, StainCohort] = Field(default_factory=dict)

    def everyone(self) -> StainCohort | None:
        """The patients of any stain. A method is then called STAIN:METHOD."""
        if not (first := next(iter(self.stains.values()), None)):
            return None
        found = StainCohort(columns=first.columns, logged=first.logged)
        for name, stain in self.stains.items():
            found.model_ids |= {f"{name}:{method}": id_ for method, id_ in stain.model_ids.items()}
            for id_, own in stain.patients.items():
                patient = found.patients.setdefault(id_, own.model_copy(update={"scores": {}}))
                patient.scores |= {f"{name}:{method}": row for method, row in own.scores.items()}
                patient.flagged |= own.flagged
                sources = {patient.source, own.source} - {None}
                patient.source = "mixed" if len(sources) > 1 else next(iter(sources), None)
        found.patients = dict(sorted(found.patients.items()))
        return found

    def with_all_stains(self) -> dict[str, StainCohort]:
        """Each stain, and all together if there are several."""
        everyone = self.everyone() if len(self.stains) > 1 else None
        return self.stains | ({ALL_STAINS: everyone} if everyone else {})


def published_cohort(state: StudyState) -> Cohort:
    return Cohort.model_validate_json((state.result("analysis_cohort") / FILE).read_bytes())
