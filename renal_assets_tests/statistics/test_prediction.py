import numpy as np
import pandas as pd
import pytest

from renal_assets.statistics.kidney_function import ckd_epi
from renal_assets.statistics.prediction import Predictor, metrics
from renal_assets.statistics.roc import auc
from renal_assets.statistics.variables import NoEstimateError, Variable

TRUTH = np.arange(40) % 2 == 0


def noise(features):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(40, features))).add_prefix("f")


def predictor(patients, clinical=(), truth=TRUTH):
    return Predictor(patients, truth, clinical, [Variable(n) for n in patients.filter(like="f")])


def test_choosing_the_top_seven_inside_the_folds_does_not_flatter_noise():
    model = predictor(noise(300))
    honest = auc(TRUTH, model.cross_validate(repeats=1).probabilities["top7"]).estimate
    papers = auc(TRUTH, model.out_of_bag().probabilities["top7"]).estimate
    assert honest < 0.65 < 0.75 < papers


def test_a_planted_feature_ranks_first_and_gains_over_the_clinical_set():
    patients = noise(5).assign(ward=["a", "b", "c", None, "a"] * 8)
    patients["f3"] += 3 * TRUTH
    patients.loc[:3, "f0"] = np.nan
    found = predictor(patients, [Variable("ward", "nominal", ("a", "b", "c"))]).cross_validate(1)
    first = [r for r in found.importances["combined"] if r["gini_rank"] == 1]
    assert [(row["feature"], row["permutation_rank"]) for row in first] == [("f3", 1)]
    row = metrics(TRUTH, found.probabilities["combined"], found.probabilities["clinical"])
    assert row["auc"] > 0.9
    assert row["gain_ci_low"] > 0
    assert min(row["sensitivity"], row["specificity"]) >= 0.8


def test_the_comparator_keeps_a_single_good_predictor_that_a_forest_ruins():
    patients = noise(4).rename(columns={"f0": "score"})
    patients["score"] += 1.2 * TRUTH
    found = predictor(patients, [Variable("score")]).cross_validate(1)
    raw, forest = (
        auc(TRUTH, p).estimate for p in (patients.score.to_numpy(), found.probabilities["clinical"])
    )
    assert forest < raw - 0.05 < auc(TRUTH, found.comparator(TRUTH, "combined")).estimate
    assert found.comparator(TRUTH, "clinical") is None


def test_a_score_that_only_marks_the_site_fails_on_a_new_site():
    sites = pd.Series(np.arange(40) % 4)
    model = predictor(pd.DataFrame({"f": sites.astype(float)}))
    assert auc(TRUTH, model.cross_validate(1).probabilities["histology"]).estimate == 1
    assert auc(TRUTH, model.leave_one_site_out(sites).probabilities["histology"]).estimate < 0.5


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
