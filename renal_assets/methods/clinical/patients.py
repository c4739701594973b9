"""The patients that the statistics see: one biopsy each, with its scores and clinical values."""

from collections.abc import Collection

import pandas as pd
from pydantic import BaseModel, Field

from renal_assets.statistics.variables import Variable
from renal_assets.steps.state import StudyState
from renal_assets.study.clinical.load import no_such_variable
from renal_assets.study.clinical.records import Column, find_column

FILE = "cohort.json"
SOURCE = "glomerulus_source"
_NO_SITE = "not given"


class Patient(BaseModel):
    """`scores` is by method and feature. `source` is where the glomeruli came from.

    `flagged` says that one of the slides is unlike its model's, or out of focus.
    """

    biopsy_id: str
    site: str | None
    source: str | None = None
    flagged: bool = False
    values: dict[str, float | str | None]
    holds: dict[str, str]
    scores: dict[str, dict[str, float]]


class StainCohort(BaseModel):
    """One stain's patients by id, the study's variables, and each method's model.

    `sourced` are the methods that score glomeruli.
    """

    columns: dict[str, Column]
    patients: dict[str, Patient] = Field(default_factory=dict)
    model_ids: dict[str, str | None] = Field(default_factory=dict)
    sourced: list[str] = Field(default_factory=list)

    def sources(self) -> list[str]:
        return sorted({patient.source for patient in self.patients.values() if patient.source})

    def source_covariate(self) -> list[Variable]:
        """The glomeruli's source, if it differs between patients."""
        sources = self.sources()
        return [Variable(SOURCE, "nominal", tuple(sources))] if len(sources) > 1 else []

    def sites(self) -> tuple[str, ...]:
        return tuple(sorted({patient.site for patient in self.patients.values() if patient.site}))

    def site_covariate(self) -> list[Variable]:
        """The site, if there are several. Patients of no known site form a group."""
        sites = self.sites()
        return [Variable("site", "nominal", (*sites, _NO_SITE))] if len(sites) > 1 else []

    def flagged(self) -> list[str]:
        return [id_ for id_, patient in self.patients.items() if patient.flagged]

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
        return Variable(column.name, column.kind, column.levels, next(holds, None))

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


class Cohort(BaseModel):
    stains: dict[str, StainCohort] = Field(default_factory=dict)

    def everyone(self) -> StainCohort | None:
        """The patients of any stain."""
        patients = {k: v for stain in self.stains.values() for k, v in stain.patients.items()}
        first = next(iter(self.stains.values()), None)
        return first and StainCohort(columns=first.columns, patients=dict(sorted(patients.items())))


def published_cohort(state: StudyState) -> Cohort:
    return Cohort.model_validate_json((state.result("analysis_cohort") / FILE).read_bytes())
