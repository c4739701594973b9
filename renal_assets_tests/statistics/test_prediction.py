import numpy as np
import pandas as pd
import pytest

from renal_assets.statistics.discrimination import auc
from renal_assets.statistics.endpoints import Binary
from renal_assets.statistics.kidney_function import ckd_epi, kidney_failure_risk, progression_day
from renal_assets.statistics.performance import gains, performance
from renal_assets.statistics.prediction import Ladder, Predictor
from renal_assets.statistics.variables import NoEstimateError, Variable

TRUTH = np.arange(40) % 2 == 0
EITHER = pytest.mark.parametrize("forests", [False, True])


def noise(features):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(40, features))).add_prefix("f")


def predictor(patients, clinical=(), truth=TRUTH, forests=True):
    scores = [Variable(name) for name in patients.filter(like="f")]
    return Predictor(patients, Binary(truth), Ladder(clinical, scores), forests)


def area(validation, name):
    return auc(TRUTH, validation.predicted[name].score).estimate


def test_choosing_the_top_seven_inside_the_folds_does_not_flatter_noise():
    model = predictor(noise(300))
    assert area(model.cross_validate(1), "top7") < 0.65 < 0.75 < area(model.out_of_bag(), "top7")


@EITHER
def test_a_planted_feature_ranks_first_and_gains_over_the_clinical_set(forests):
    patients = noise(5).assign(ward=["a", "b", "c", None, "a"] * 8)
    patients["f3"] += 3 * TRUTH
    patients.loc[:3, "f0"] = np.nan
    ward = Variable("ward", "nominal", ("a", "b", "c"))
    found = predictor(patients, [ward], forests=forests).cross_validate(1)
    ranks = ("gini_rank", "permutation_rank") if forests else ("coefficient_rank",)
    first = {
        row["feature"] for row in found.importances["combined"] for key in ranks if row[key] == 1
    }
    row = performance(Binary(TRUTH), combined := found.predicted["combined"])
    gain = gains(Binary(TRUTH), combined, found.below(2))
    assert (first, gain["comparator"]) == ({"f3"}, "chance")
    assert gain["gain"] == pytest.approx(row["auc"] - 0.5)
    assert min(row["auc"] - 0.1, row["sensitivity"], row["specificity"]) >= 0.8


@EITHER
def test_the_comparator_keeps_a_single_good_predictor_that_a_forest_ruins(forests):
    patients = noise(4).rename(columns={"f0": "score"})
    patients["score"] += 1.2 * TRUTH
    found = predictor(patients, [Variable("score")], forests=forests).cross_validate(1)
    gain = gains(Binary(TRUTH), found.predicted["combined"], found.below(2))
    raw = auc(TRUTH, patients.score.to_numpy()).estimate
    assert area(found, gain["comparator"]) > raw - 0.05
    assert (area(found, "clinical") < raw - 0.05) == forests


def test_a_score_that_only_marks_the_site_fails_on_a_new_site():
    sites = pd.Series(np.arange(40) % 4)
    model = predictor(pd.DataFrame({"f": sites.astype(float)}))
    assert area(model.cross_validate(1), "histology") == 1
    assert area(model.leave_one_site_out(sites), "histology") < 0.5


@pytest.mark.parametrize(
    ("baseline", "points", "day"),
    [
        (60, {100: 36, 128: 30}, 100),
        (60, {100: 36, 127: 30}, None),
        (60, {100: 30, 110: 50, 200: 30, 210: 37}, None),
        (60, {100: 30, 110: 50, 200: 30, 400: 35, 500: 60}, 200),
        (20, {100: 14, 200: 14}, 100),
        (14, {100: 13, 200: 12}, None),
    ],
)
def test_a_decline_must_be_sustained(baseline, points, day):
    assert progression_day(baseline, list(points.items())) == day


def test_the_kfre_has_its_published_baselines_and_hazard_ratios():
    def hazard(age=70.36, female=False, egfr=36.11, uacr=170.2, years=5, north_america=True):
        return -np.log1p(-kidney_failure_risk(age, female, egfr, uacr, years, north_america))

    changed = [
        hazard(age=80.36),
        hazard(female=True),
        hazard(egfr=41.11),
        hazard(uacr=170.2 * np.e),
    ]
    assert np.divide(changed, hazard()) == pytest.approx([0.80, 1 / 1.28, 0.57, 1.57], abs=0.005)
    average = hazard(years=2, north_america=False) / 1.28**0.4358
    assert np.exp(-average) == pytest.approx(0.9832, abs=1e-4)


@pytest.mark.parametrize("truth", [np.ones(40, bool), np.arange(40) < 4])
def test_too_few_of_one_class(truth):
    with pytest.raises(NoEstimateError, match="5 with it and 5 without"):
        predictor(noise(2), truth=truth)


@pytest.mark.parametrize(
    ("creatinine", "age", "female", "equation", "black", "expected"),
    [
        (1.0, 50, False, 2021, True, 92),
        (1.0, 50, True, 2021, False, 69),
        (0.6, 50, True, 2021, False, 109),
        (2.0, 75, False, 2021, False, 34),
        (1.0, 50, False, 2009, False, 87),
        (1.0, 50, True, 2009, True, 76),
    ],
)
def test_ckd_epi(creatinine, age, female, equation, black, expected):
    assert round(ckd_epi(creatinine, age, female, equation, black)) == expected
    assert ckd_epi(creatinine, 17.9, female, equation, black) is None
