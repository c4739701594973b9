"""The parts of study.toml that say how to read clinical data, and how to judge the scores."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from renal_assets.statistics.kidney_function import YEAR_DAYS
from renal_assets.study.section import Section

Role = Literal[
    "patient_id", "biopsy_id", "biopsy_date", "birth_date", "site", "age", "sex", "race",
    "diagnosis", "creatinine", "egfr", "egfr_one_year", "egfr_slope", "urine_protein", "upcr",
    "dialysis", "dialysis_date", "transplant", "transplant_date", "kidney_failure",
    "kidney_failure_date", "death_date", "last_seen_date", "uacr",
    "mest_c_all", "mest_m", "mest_e", "mest_s", "mest_t", "mest_c",
]  # fmt: skip
LabRole = Literal[
    "patient_id", "date", "days", "months", "years", "creatinine", "egfr",
    "test", "result", "unit", "specimen",
]  # fmt: skip
Window = Annotated[list[int], Field(min_length=2, max_length=2)]
Level = str | int
DAYS = {"days": 1.0, "months": YEAR_DAYS / 12, "years": YEAR_DAYS}


class Clinical(Section):
    columns: dict[Role, str] = Field({}, description="which column of clinical.csv is which")
    lab_columns: dict[LabRole, str] = Field({}, description="the same for labs.csv")
    kinds: dict[str, Literal["continuous", "binary", "ordered", "nominal", "text"]] = Field(
        {}, description="a variable's kind; text is not tested"
    )
    levels: dict[str, list[Level]] = Field({}, description="levels in order, the reference first")
    codes: dict[str, dict[str, str | int | float]] = Field({}, description="what cells stand for")
    missing: list[str | int | float] | dict[str, list[str | int | float]] = Field(
        {}, description="codes for a blank, by column or as one list"
    )
    limits: Literal["limit", "half", "missing"] | None = Field(
        None, description="or half or missing: how >90 and <0.1 are read"
    )
    units: dict[str, str] = Field({}, description="of a column with a meaning")
    rows: dict[str, Level | list[Level]] = Field({}, description="those of clinical.csv to use")
    lab_rows: dict[str, Level | list[Level]] = Field({}, description="those of labs.csv to use")
    confirmed: list[str] = Field([], description="variables whose unlikely values are true")
    creatinine_unit: Literal["mg/dL", "µmol/L", "umol/L"] | None = Field(
        None, description="mg/dL or umol/L, where the header does not say"
    )
    egfr_equation: Literal[2009, 2021] = Field(2021, description="the year of CKD-EPI, or 2009")
    north_america: bool = Field(False, description="which calibration of the KFRE to use")
    index_biopsy: Literal["first", "last"] = Field("first", description="or last: the one tested")
    slope: Literal["all values", "two values"] = Field("all values", description="or two values")
    baseline_days: Window = Field([-90, 14], description="where the slope starts, from the biopsy")
    follow_up_days: Window = Field([275, 455], description="how far it must reach")

    @model_validator(mode="after")
    def _windows_in_order(self) -> Self:
        (first, second), (third, fourth) = self.baseline_days, self.follow_up_days
        if not (first <= second < third <= fourth and third > 0):
            raise ValueError("baseline_days must end before follow_up_days, each as [from, to]")
        return self


class PrimaryTest(Section):
    """What is not given matches everything. Without `test`, it is the variable's main one."""

    variable: str
    feature: str | None = None
    method: str | None = None
    stain: str | None = None
    test: Literal["linear", "mixed", "cox", "anova", "trend", "logistic"] | None = None
    model_id: str | None = None


class TimeToEvent(Section):
    time: str
    event: str
    level: Level | None = None
    competing: list[Level] | None = None
    unit: Literal["days", "months", "years"] | None = None
    horizon: float | None = Field(None, gt=0)

    def time_unit(self) -> str | None:
        """As `unit` says, or else the name of the time."""
        found = [unit for unit in DAYS if unit[:-1] in (self.unit or self.time.casefold())]
        return found[0] if len(found) == 1 else None

    def days_per_unit(self) -> float | None:
        return DAYS.get(self.time_unit() or "")


class Statistics(Section):
    covariates: list[str] = Field([], description="variables that every association adjusts for")
    adjust_for_site: bool = Field(True, description="where the patients come from several")
    primary: list[PrimaryTest] = Field([], description="tests chosen before seeing the results")
    survival: list[TimeToEvent] = Field([], description="times to events, besides kidney_event")
    log: list[str] | None = Field(None, description="taken as logarithms; unset, proteinuria")
    subgroups: list[str] = Field([], description="variables by whose levels to repeat the tests")
    imputations: int = Field(0, ge=0, le=100, description="of missing covariates, such as 20")

    @model_validator(mode="after")
    def _several_imputations(self) -> Self:
        if 0 < self.imputations < 5:
            raise ValueError("Give imputations as 0, or 5 or more")
        return self


class Outcome(Section):
    variable: str
    at_least: float | None = None
    below: float | None = None
    level: Level | None = None
    predictors: list[str] | None = None

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if sum(rule is not None for rule in (self.at_least, self.below, self.level)) > 1:
            raise ValueError("Give only one of at_least, below and level")
        return self


class Prediction(Section):
    outcomes: list[Outcome] = Field([], description="besides eGFR, its slope and times to events")
    predictors: list[str] | None = Field(None, description="clinical ones; unset, the usual")
    pathology: list[str] | None = Field(None, description="a pathologist's grades; unset, found")
    risk_scores: list[str] = Field([], description="ready-made ones, to compare with as they are")
    model: Literal["regression", "forest"] = Field("regression", description="or forest")
    repeats: int = Field(3, ge=1, le=100, description="rounds of cross-validation")


_TILE_LABELS = ["normal tubules", "atrophy or fibrosis", "inflammation", "glomerulus", "vessel"]
_TILE_LABELS += ["medulla", "artefact", "other"]
_GLOMERULUS_LABELS = ["normal", "mesangial expansion", "hypercellular", "segmental sclerosis"]
_GLOMERULUS_LABELS += ["global sclerosis", "crescent", "no glomerulus", "other"]


class Review(Section):
    per_cluster: int = Field(10, ge=1, le=100, description="images that each blinded rater labels")
    tile_labels: list[str] = Field(
        _TILE_LABELS, min_length=2, max_length=30, description="to choose from"
    )
    glomerulus_labels: list[str] = Field(
        _GLOMERULUS_LABELS, min_length=2, max_length=30, description="likewise"
    )
