"""The tables of tests."""

from renal_assets.methods.clinical.outputs import STAIN_OR_ALL
from renal_assets.methods.scores.outputs import BIOPSY
from renal_assets.results.tables import Column, Table

_TEST: dict[str, Column] = {
    "stain": ("VARCHAR", "The stain; NULL for the MEST-C grades."),
    "method": ("VARCHAR", "The method that gave the score, or mest_c for the grades."),
    "feature": ("VARCHAR", "The score, or the grade."),
    "variable": ("VARCHAR", "The column of clinical; for cox, the event's."),
    "test": ("VARCHAR", "linear, mixed, cox or anova; or dunnett, trend or logistic beside that."),
    "scale": ("VARCHAR", "log if the variable's natural logarithm was taken."),
}
_ESTIMATE: dict[str, Column] = {
    "estimate": (
        "DOUBLE",
        "Per unit of score: for linear, the variable's change; mixed, the change in the yearly "
        "slope; cox, the log hazard ratio; logistic, the log odds ratio. For anova and dunnett, "
        "the "
        "mean at level less that at reference; for trend, from one level to the next.",
    ),
    "se": ("DOUBLE", "The estimate's standard error."),
    "ci_low": ("DOUBLE", "Lower 95% limit; for dunnett, simultaneous over the levels."),
    "ci_high": ("DOUBLE", "Upper 95% limit; for dunnett, simultaneous over the levels."),
    "score_sd": ("DOUBLE", "Multiply estimate by this for the effect of one deviation."),
    "p": ("DOUBLE", "Two-sided; for dunnett, adjusted over the levels."),
}
_NOTES: dict[str, Column] = {
    "caution": ("VARCHAR", "What weakens the estimate."),
    "reason": ("VARCHAR", "Why there is no estimate."),
}


def _repeated(suffix: str, how: str) -> dict[str, Column]:
    names = ("estimate", "ci_low", "ci_high", "p")
    return {f"{name}_{suffix}": ("DOUBLE", f"{name} {how}.") for name in names}


ASSOCIATIONS = Table(
    "associations",
    "A row per test, with each patient counted once.",
    {
        **_TEST,
        "level": ("VARCHAR", "The group compared with the reference; for cox, the event."),
        "reference": ("VARCHAR", "The group that level is compared with."),
        "covariates": ("VARCHAR", "What the test adjusts for."),
        "role": ("VARCHAR", "primary if study.toml declares the test, otherwise exploratory."),
        "declared": (
            "VARCHAR",
            "Of a primary test: whether it was locked, and if before its outcome.",
        ),
        "n": ("INTEGER", "Patients in the test."),
        "n_events": ("INTEGER", "For cox, the events among them; for logistic, those at level."),
        "n_values": ("INTEGER", "For mixed, their eGFR values."),
        "n_imputed": ("INTEGER", "Those of whom a covariate was imputed."),
        **_ESTIMATE,
        "ratio": ("DOUBLE", "The hazard or odds ratio per deviation of the score, or per grade."),
        "ratio_low": ("DOUBLE", "Its lower 95% limit."),
        "ratio_high": ("DOUBLE", "Its upper 95% limit."),
        "p_bonferroni": (
            "DOUBLE",
            "Corrected over one stain and method's features, for one variable.",
        ),
        "p_bh": ("DOUBLE", "Benjamini-Hochberg, over all of the study's tests."),
        "p_holm": ("DOUBLE", "Holm, over the primary tests."),
        "survives": (
            "BOOLEAN",
            "p_holm is under 0.05, or for an exploratory test both p_bonferroni and p_bh are. NULL "
            "for a test that only says more of an anova.",
        ),
        "rank": ("INTEGER", "By p, among the exploratory tests that can survive."),
        "r2": ("DOUBLE", "The variance that the model explains, covariates included."),
        "partial_r2": (
            "DOUBLE",
            "The share that the tested term explains of what the covariates leave.",
        ),
        "p_proportional": (
            "DOUBLE",
            "For cox: small if the score's hazard ratio drifts with time.",
        ),
        **_repeated(
            "unadjusted", "in the same patients without the covariates; NULL if there is none"
        ),
        "n_unflagged": ("INTEGER", "Patients without a flagged slide; NULL if none has one."),
        **_repeated("unflagged", "in those patients alone"),
        **_NOTES,
        "source": ("VARCHAR", "Of the glomeruli scored. Those of the detector are unreviewed."),
        "model_id": ("VARCHAR", "The model that gave the score."),
        "sample": ("INTEGER", "Its patients, in the tables samples and sample_losses."),
    },
)
SUBGROUPS = Table(
    "subgroup_effects",
    "A row per test and level of a declared subgroup, from one model with their interaction.",
    {
        **_TEST,
        "subgroup": ("VARCHAR", "The column of clinical."),
        "subgroup_level": ("VARCHAR", "Its level."),
        "n": ("INTEGER", "Patients at that level."),
        **_ESTIMATE,
        "p_interaction": ("DOUBLE", "That the effect is the same at every level. Not corrected."),
        **_NOTES,
    },
)
SAMPLES = Table(
    "samples",
    "A row per set of tests that have one variable and the same patients.",
    {
        "sample": ("INTEGER", "As in associations."),
        "stain": _TEST["stain"],
        "variable": _TEST["variable"],
        "scores": ("VARCHAR", "The methods, or single features, that are tested."),
        "n_cohort": ("INTEGER", "The stain's included patients."),
        "n": ("INTEGER", "Those in the tests."),
    },
)
LOSSES = Table(
    "sample_losses",
    "A row per included patient who is not in a sample.",
    {
        "sample": SAMPLES.columns["sample"],
        "patient_id": BIOPSY["patient_id"],
        "reason": ("VARCHAR", "Why not."),
    },
)
CURVES = Table(
    "survival_curves",
    "A row per curve and time at which a patient's follow-up ends.",
    {
        "stain": STAIN_OR_ALL,
        "method": ("VARCHAR", "The method that gave the score."),
        "feature": ("VARCHAR", "The score whose thirds are drawn; NULL for all patients."),
        "variable": ("VARCHAR", "The event's column of clinical."),
        "level": ("VARCHAR", "The event."),
        "time_variable": ("VARCHAR", "The time's column of clinical."),
        "third": ("VARCHAR", "low, middle or high; or all."),
        "time": ("DOUBLE", "In that column's unit."),
        "n_at_risk": ("INTEGER", "Patients who are followed for at least this long."),
        "n_events": ("INTEGER", "Events at this time."),
        "survival": ("DOUBLE", "Kaplan-Meier's estimate, with competing events as censoring."),
        "survival_low": ("DOUBLE", "Its lower 95% limit, on the log-log scale."),
        "survival_high": ("DOUBLE", "Its upper 95% limit."),
        "incidence": ("DOUBLE", "The cumulative incidence, which allows for competing events."),
        "incidence_low": ("DOUBLE", "Its lower 95% limit, on the log-log scale."),
        "incidence_high": ("DOUBLE", "Its upper 95% limit."),
    },
)
TEST_TABLES = (ASSOCIATIONS, SUBGROUPS, SAMPLES, LOSSES, CURVES)
