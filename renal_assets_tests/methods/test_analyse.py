"""The statistics alone, on synthetic patients."""

import numpy as np
import pandas as pd
import pytest

import renal_assets as ra

N = 90
ONCE = {"prediction": {"repeats": 1}}


@pytest.fixture(scope="module")
def cohort():
    """The score `lesion` steepens the slope. Five patients have no labs, and three no age."""
    random, ids = np.random.default_rng(0), [f"P{n:02}" for n in range(N)]
    scores = pd.DataFrame(random.normal(size=(N, 3)), columns=["lesion", "noise", "scarred_share"])
    level, years = random.uniform(40, 90, N), np.arange(0, 6.1, 0.5)
    egfr = level[:, None] + np.outer(random.normal(-3 - 2 * scores.lesion, 1), years)
    egfr = (egfr + random.normal(0, 2, egfr.shape)).clip(5).round(1)
    labs = pd.DataFrame({"patient_id": np.repeat(ids, len(years)), "years": np.tile(years, N)})
    clinical = pd.DataFrame({"patient_id": ids, "age": random.integers(30, 80, N).astype(float)})
    clinical.loc[10:12, "age"] = np.nan
    clinical["sex"] = random.choice(["F", "M"], N)
    clinical["UACR (mg/mmol)"] = random.lognormal(3, 1, N).round(1)
    clinical["diagnosis"] = ["Fabry disease", *random.choice(["IgAN", "FSGS"], N - 1)]
    return scores.assign(patient_id=ids), clinical, labs.assign(egfr=egfr.ravel())[5 * len(years) :]


@pytest.fixture(scope="module")
def tables(cohort):
    declared = {"covariates": ["age"], "subgroups": ["sex"]}
    declared["primary"] = [{"variable": "egfr_slope", "feature": "lesion"}]
    return ra.analyse(*cohort, settings=ONCE | {"statistics": declared})


def test_the_slope_and_the_endpoint_follow_the_lesion(tables):
    tests = tables["associations"].query("feature == 'lesion'").set_index(["variable", "test"])
    slope, event = tests.loc["egfr_slope", "mixed"], tests.loc["kidney_event", "cox"]
    assert slope.ci_low < -2 < slope.ci_high < -1
    assert (slope.role, slope.declared, slope.n_values) == ("primary", "not locked", 82 * 13)
    assert (event.survives, event["rank"], event.ratio > 2) == (True, 1, True)
    assert tests.scale["uacr", "linear"] == "log"
    assert tables["subgroup_effects"].n.sum() == slope.n


def test_each_test_accounts_for_every_patient(tables):
    tests, lost = tables["associations"].dropna(subset="p"), tables["sample_losses"]
    counts = tests["sample"].map(lost["sample"].value_counts()).fillna(0)
    assert set(tests.n + counts) == {N}
    own = lost[lost["sample"] == tests.query("test == 'mixed'")["sample"].iloc[0]]
    assert own.groupby("reason").patient_id.agg(list).to_dict() == {
        "No eGFR of the follow-up, from day 275.": ["P00", "P01", "P02", "P03", "P04"],
        "No value of age.": ["P10", "P11", "P12"],
    }


def test_the_ladder(tables):
    rows = tables["prediction_metrics"].query("outcome == 'time to kidney_event = progression'")
    rows = rows.set_index("feature_set")
    assert list(rows.index) == [
        "clinical",
        "kfre_5y (as it is)",
        "clinical + pathology",
        "histology",
        "combined",
    ]
    assert (
        rows.predictors["clinical + pathology"]
        == "age, sex, diagnosis, egfr, log uacr, scores:scarred_share"
    )
    lower = rows.c_index[:3]
    assert rows.comparator["combined"] == lower.idxmax()
    assert rows.gain["combined"] == pytest.approx(rows.c_index["combined"] - lower.max())
    assert rows.gain_ci_low["combined"] > 0 > rows.gain_ci_low["clinical + pathology"]
    assert rows.horizon["combined"] == 5
    slope = tables["prediction_metrics"].query(
        "outcome == 'egfr_slope' and feature_set == 'combined'"
    )
    assert slope.r2.item() > 0.6
    assert "Fabry disease" not in set(tables["feature_importance"].level)


def test_a_grade_that_tells_the_outcome_gives_the_scores_no_gain(cohort):
    scores, clinical, labs = cohort
    graded = clinical.assign(IFTA=(50 + 10 * scores.lesion).round())
    found = ra.analyse(scores.drop(columns="lesion"), graded, labs, ONCE)["prediction_metrics"]
    [row] = found.query("outcome == 'egfr_slope' and feature_set == 'combined'").itertuples()
    assert (row.comparator, row.gain < 0.02, row.clinical_gain > 0.5) == (
        "clinical + pathology",
        True,
        True,
    )


def test_two_stains_give_one_model_one_baseline_and_one_row_each(cohort):
    scores, clinical, labs = cohort
    both = pd.concat(
        [scores[["patient_id", "noise"]].assign(stain="PAS")[2:], scores.assign(stain="HE")]
    )
    tables = ra.analyse(both, clinical, labs, ONCE)
    wide = tables["patients"].set_index("patient_id")
    assert list(wide.he_lesion) == list(scores.lesion)
    assert (len(wide), wide.pas_noise.count()) == (N, N - 2)
    assert (
        tables["baseline_characteristics"].query("stain == 'all' and variable == 'age'").n.item()
        == N - 3
    )
    rows = tables["prediction_metrics"].query(
        "outcome == 'egfr_slope' and feature_set == 'combined'"
    )
    assert (rows.set_index("stain").r2 > 0.5).to_dict() == {"H&E": True, "PAS": False, "all": True}


def test_imputation_keeps_the_patients_and_is_seeded(cohort):
    settings = ONCE | {"statistics": {"covariates": ["age", "sex"], "imputations": 5}}
    first, second = (ra.analyse(*cohort[:2], None, settings)["associations"] for _ in "12")
    assert first.equals(second)
    assert set(map(tuple, first.query("variable == 'uacr'")[["n", "n_imputed"]].to_numpy())) == {
        (N, 3)
    }


def test_the_year_of_the_biopsy_is_not_learnt_from_censoring():
    random = np.random.default_rng(0)
    followed, event = random.uniform(0.5, 12, 300), random.exponential(8, 300)
    clinical = pd.DataFrame({"years": np.minimum(followed, event), "failed": event < followed})
    clinical = clinical.assign(patient_id=range(300), age=random.uniform(20, 80, 300))
    settings = {"statistics": {"survival": [{"time": "years", "event": "failed"}]}}
    settings["prediction"] = {"repeats": 1, "outcomes": [{"variable": "failed"}]}
    rows = ra.analyse(clinical[["patient_id"]].assign(fading=followed), clinical, None, settings)
    rows = rows["prediction_metrics"].query("feature_set == 'combined'").set_index("outcome")
    assert "censored" in rows.reason["failed"]
    assert rows.gain_ci_low["time to failed"] < 0


def test_the_slope_is_cautioned_where_the_sickest_leave(cohort, tables):
    scores, clinical, labs = cohort
    found = ra.analyse(scores, clinical, labs[(labs.egfr > 50) | (labs.years < 0.6)], ONCE)
    assert found["associations"].query("test == 'mixed'").caution.str.contains("Sicker").all()
    assert tables["associations"].query("test == 'mixed'").caution.isna().all()


def test_files_and_dates_give_what_frames_and_years_give(cohort, tables, tmp_path):
    scores, clinical, labs = cohort
    clinical.assign(biopsy_date="2015-01-01").to_csv(
        tmp_path / "c.csv", sep=";", decimal=",", index=False
    )
    dates = pd.Timestamp("2015-01-01") + pd.to_timedelta((labs.years * 365.25).round(), "D")
    found = ra.analyse(
        scores.set_index("patient_id"),
        tmp_path / "c.csv",
        labs.drop(columns="years").assign(date=dates),
        ONCE,
    )
    for name in ("egfr_slope", "kidney_event_years", "kfre_5y"):
        assert list(found["patients"][name]) == pytest.approx(
            list(tables["patients"][name]), abs=0.005, nan_ok=True
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda scores: scores.drop(columns="patient_id"), "needs a patient_id"),
        (lambda scores: pd.concat([scores, scores[:1]]), "a patient twice"),
        (lambda scores: scores.assign(note="x"), "not numbers: note"),
        (lambda scores: scores.assign(noise=np.inf), "finite"),
        (lambda scores: scores.assign(patient_id=range(N)), "no clinical row"),
    ],
)
def test_bad_scores_are_refused(change, message, cohort):
    with pytest.raises(ra.BadInputError, match=message):
        ra.analyse(change(cohort[0]), cohort[1])
