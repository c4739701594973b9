"""Our side of the comparison with reference/follow_up.R.

`python -m renal_assets_tests.statistics.follow_up` writes R's values for the simulated cohort anew.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from renal_assets import analyse
from renal_assets.statistics.endpoints import Censored
from renal_assets.statistics.fits import Fit
from renal_assets.statistics.ridge import Regression

FOLDER = Path(__file__).parent / "reference"
HORIZON = 4
# Relative. The others are held to 1e-4.
TOLERANCES = {
    "imputed": 0.05,  # random
    "auc_low": 5e-3,  # R also allows for the weights being estimated
    "absolute_risk": 1e-2,  # R has no ridge, and multiplies where we take the exponential
    "incidence_limits": 5e-3,  # cmprsk has Aalen's variance, and statsmodels the delta method's
}


def simulated():
    """300 patients with tied times and a competing death, and their eGFR values."""
    random, n = np.random.default_rng(0), 300
    age, male, score = (
        random.normal(55, 12, n).round(),
        random.random(n) < 0.6,
        random.normal(size=n),
    )
    score += (age - 55) / 30
    hazards = np.exp([0.6 * score - 0.06 * (age - 55) - 2.3, 0.05 * (age - 55) - 3, 0 * age - 2.5])
    times = random.exponential(1 / hazards)
    patients = pd.DataFrame({"age": age, "sex": np.where(male, "male", "female"), "score": score})
    patients["years"] = np.ceil(times.min(axis=0) * 12).clip(max=120) / 12
    patients["ending"] = np.where(patients.years < 10, (times.argmin(axis=0) + 1) % 3, 0)
    who = np.repeat(np.arange(n), random.integers(1, 12, n))
    when = np.where(np.diff(who, prepend=-1), 0, random.uniform(0.1, 4, len(who)).round(2))
    level, slope = random.normal(75, 12, n), random.normal(-2 - 0.8 * score, 3)
    egfr = level[who] + slope[who] * when + random.normal(0, 5, len(who))
    labs = pd.DataFrame({"patient_id": who, "years": when, "egfr": egfr.round(1)})
    return patients.rename_axis("patient_id").reset_index(), labs


def with_more_variables(patients):
    """A synthetic grade and proteinuria, and an age that is missing more often at a high score."""
    random, score = (
        np.random.default_rng(1),
        (patients.score - patients.score.mean()) / patients.score.std(),
    )
    return patients.assign(
        grade=(score + random.normal(1.5, 1.5, len(score))).round().clip(0, 3).astype(int),
        upcr=np.exp(0.2 * score + random.normal(size=len(score))),
        patchy=patients.age.where(random.random(len(score)) > 0.15 + 0.2 * (score > 0)),
    )


def our_values(patients, labs, folder):
    """By name, what R should find. `folder` gets what R needs."""
    patients, event = (
        with_more_variables(patients),
        {"time": "years", "event": "ending", "level": 1},
    )
    event |= {"competing": [2] * bool((patients.ending == 2).any()), "horizon": HORIZON}
    scores, clinical = patients[["patient_id", "score"]], patients.drop(columns="score")
    declared = {"survival": [event], "covariates": ["age", "sex"], "subgroups": ["sex"]}
    prediction = {"predictors": ["age", "sex"], "repeats": 1}
    tables = analyse(scores, clinical, labs, {"statistics": declared, "prediction": prediction})
    imputing = {"survival": [event], "covariates": ["patchy", "sex"], "imputations": 100}
    kept = clinical[["patient_id", "years", "ending", "patchy", "sex"]]
    imputed = analyse(scores, kept, None, {"statistics": imputing, "prediction": {"repeats": 1}})

    def cells(table, where, *columns, source=tables):
        return source[table].query(where)[list(columns)].to_numpy(float).T.ravel().tolist()

    cox, model = "variable == 'ending'", "outcome == 'time to ending = 1' and feature_set == "
    curve = (
        tables["survival_curves"].query(f"{cox} and third == 'all' and time <= {HORIZON}").iloc[-1]
    )
    found = {
        "cox": cells("associations", cox, "estimate", "se", "p"),
        "cox_unadjusted": cells("associations", cox, "estimate_unadjusted", "p_unadjusted"),
        "logistic": cells("associations", "test == 'logistic'", "estimate", "se", "p"),
        "trend": cells("associations", "test == 'trend'", "estimate", "se", "p"),
        "log_linear": cells("associations", "variable == 'upcr'", "estimate", "se", "p"),
        "subgroups": cells("subgroup_effects", cox, "estimate", "se"),
        "interaction": cells("subgroup_effects", cox, "p_interaction")[:1],
        "kaplan_meier": [curve.survival, curve.survival_low, curve.survival_high],
        "incidence": [curve.incidence],
        "incidence_limits": [curve.incidence_low, curve.incidence_high],
        "ridge_cox": cells("feature_importance", f"{model}'clinical'", "coefficient"),
        "imputed": cells("associations", cox, "estimate", "se", source=imputed),
    }
    measures = {
        "c_index": ("c_index", "c_index_ci_low"),
        "c_gain": ("gain", "gain_ci_low"),
        "auc_low": ("ci_low",),
    }
    for name in (*measures, "auc", "brier", "calibration_slope"):
        found[name] = cells("prediction_metrics", f"{model}'combined'", *measures.get(name, [name]))
    if labs is not None:
        found["mixed"] = cells("associations", "test == 'mixed'", "estimate", "se")
        tables["egfr_values"].to_csv(folder / "values.csv")
    held, simpler = (
        tables["predictions"].query(f"{model}'{name}'") for name in ("combined", "clinical")
    )
    held = held.assign(combined=held.risk_score, clinical=simpler.risk_score.to_numpy())
    held.assign(ending=held.observed.astype(int) + 2 * held.competing.astype(int)).to_csv(
        folder / "held_out.csv"
    )
    patients.to_csv(folder / "patients.csv")
    (folder / "horizon.csv").write_text(f"horizon\n{HORIZON}\n")
    return found | _of_the_parts(patients)


def _of_the_parts(patients):
    endpoint = Censored(patients.years.to_numpy(), patients.ending.to_numpy(), HORIZON)
    matrix = np.column_stack([patients.age, patients.sex == "male"])
    model = endpoint.fit(Regression.scaled_to(matrix, np.zeros(2, bool)), matrix)
    draws = zip([1.0, 1.3, 0.8, 1.1, 1.6], [0.20, 0.25, 0.22, 0.30, 0.21], strict=True)
    pooled = Fit.pooled([Fit(np.array([q]), np.array([[u]]), 40) for q, u in draws])
    return {
        "absolute_risk": endpoint.predict(model, matrix[:5]).value.tolist(),
        "rubin": [pooled.coefficients[0], pooled.covariance[0, 0], pooled.df],
    }


def both_sides(patients, labs):
    """Our values and R's."""
    with tempfile.TemporaryDirectory() as folder:
        ours = our_values(patients, labs, Path(folder))
        subprocess.run(["Rscript", FOLDER / "follow_up.R", folder], check=True)
        return ours, json.loads(Path(folder, "follow_up.json").read_text())


if __name__ == "__main__":
    (FOLDER / "follow_up.json").write_text(json.dumps(both_sides(*simulated())[1], indent=1) + "\n")
