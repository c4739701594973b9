"""reference/ holds a simulated cohort and R's results on it, and on that of follow_up.py."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from renal_assets.statistics.associations import Analysis
from renal_assets.statistics.discrimination import auc
from renal_assets.statistics.multiplicity import correct
from renal_assets.statistics.variables import Survival, Variable
from renal_assets_tests.statistics import follow_up

FOLDER = Path(__file__).parent / "reference"
R = json.loads((FOLDER / "cohort-expected.json").read_text(encoding="utf-8"))
COHORT = pd.read_csv(FOLDER / "cohort.csv", dtype={"event": str})
SCORES = COHORT.filter(regex=r"^s\d")
AGE, UOB = Variable("age"), Variable("uob", "ordered", ("-", "±", "1+", "2+", "3+"))
EVENT = Survival(Variable("months"), Variable("event", "binary", ("0", "1")), "1")


def results(variables, covariates=(), survivals=(), scores=SCORES, patients=COHORT):
    rows = list(Analysis(patients, [*variables, *survivals], covariates).test_scores(scores))
    correct(rows)
    return pd.DataFrame([row for row in rows if row["test"] != "trend"])


def test_follow_up_and_what_is_made_of_predictions(tmp_path):
    ours = follow_up.our_values(*follow_up.simulated(), tmp_path)
    theirs = json.loads((FOLDER / "follow_up.json").read_text())
    assert ours == {
        name: pytest.approx(np.ravel(values), rel=follow_up.TOLERANCES.get(name, 1e-4))
        for name, values in theirs.items()
    }


@pytest.mark.parametrize(("model", "covariates"), [("score", []), ("score + age", [AGE])])
def test_linear(model, covariates):
    ours = results([Variable("creatinine")], covariates)
    theirs = pd.DataFrame(R[f"creatinine ~ {model}"])
    theirs = theirs.rename(columns={"bonferroni": "p_bonferroni", "bh": "p_bh"})
    for column in theirs.columns.drop("score"):
        assert list(ours[column]) == pytest.approx(list(theirs[column]), rel=1e-6)


def test_anova_and_dunnett():
    ours, theirs = results([UOB], scores=SCORES[["s6"]]), R["s6 ~ uob"]
    assert ours.p[0] == pytest.approx(theirs["anova_p"], rel=1e-6)
    assert list(ours.level[1:]) == ["±", "1+", "2+", "3+"]
    assert list(ours.estimate[1:]) == pytest.approx(theirs["estimate"], rel=1e-6)
    assert list(ours.p[1:]) == pytest.approx(theirs["dunnett_p"], abs=1e-5)
    assert ours.ci_low[1] == pytest.approx(-0.1114, abs=2e-4)  # multcomp's confint
    assert ours.equals(results([UOB], scores=SCORES[["s6"]]))


def test_anova_and_dunnett_with_a_covariate():
    ours = results([UOB], [AGE], scores=SCORES[["s6"]])
    assert ours.p[0] == pytest.approx(2.088797495e-09, rel=1e-6)  # drop1(lm(s6 ~ uob + age))
    assert list(ours.p[1:3]) == pytest.approx([0.498781, 0.156375], abs=1e-3)


def test_cox_and_its_check():
    [ours] = results([], [AGE], [EVENT], SCORES[["s10"]]).itertuples()
    theirs = R["cox s10 + age, Efron"]
    assert [ours.estimate, ours.se, ours.p] == pytest.approx(
        [theirs[key][0] for key in ("coef", "se", "p")], rel=1e-6
    )
    assert ours.p_proportional == pytest.approx(0.968387901031, rel=1e-6)  # cox.zph


def test_delong():
    truth, score = COHORT.ckd.to_numpy(bool), COHORT.s10.to_numpy()
    estimate, low, high = auc(truth, score).interval()
    expected = R["auc of s10 for ckd, DeLong low/estimate/high"]
    assert [low, estimate, high] == pytest.approx(expected, rel=1e-6)
    over_chance = (auc(truth, score) - auc(truth, score * 0)).interval()
    assert list(over_chance) == pytest.approx([estimate - 0.5, low - 0.5, high - 0.5])
    assert auc(truth, truth.astype(float)).interval() == (1, None, None)


@pytest.mark.parametrize(
    ("patients", "score", "reason"),
    [
        (COHORT[:9], COHORT.s1[:9], "needs 10 patients with the values"),
        (COHORT, COHORT.s1 * 1e-17 + 0.1, "the same in every patient"),
        (COHORT.assign(creatinine=1.0, uob="-", event="0"), COHORT.s1, "same|two levels|0 events"),
    ],
)
def test_what_cannot_be_estimated_gets_a_reason_and_no_number(patients, score, reason):
    ours = results([Variable("creatinine"), UOB], [], [EVENT], score.to_frame(), patients)
    assert list(ours.reason.str.contains(reason)) == [True] * 3
    assert not {"p", "estimate"} & set(ours.columns)


def test_a_score_that_orders_the_events_perfectly_gets_no_hazard_ratio():
    patients = COHORT.assign(months=COHORT.s1.rank())
    assert "converge" in results([], [], [EVENT], SCORES[["s1"]], patients).reason[0]


def test_a_level_with_one_patient_is_left_out():
    patients = COHORT.assign(uob=["4+", *COHORT.uob[1:]])
    variable = Variable("uob", "ordered", (*UOB.levels, "4+"))
    ours = results([variable], scores=SCORES[["s6"]], patients=patients)
    without = results([UOB], scores=SCORES[["s6"]][1:], patients=COHORT[1:])
    assert list(ours.p[:5]) == list(without.p)
    assert "one patient each: 4+" in ours.caution[0]
