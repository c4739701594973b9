"""What the statistics report on cohorts whose truth is known, through `renal_assets.analyse`.

    python benchmarks/simulated_cohorts.py gains|dropout|findings|speed [--cohorts 200]
    python benchmarks/simulated_cohorts.py comparator --data DATA

All are synthetic, but for `comparator`, which adds noise to a real cohort's published score.
"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from renal_assets import analyse

SCORES = 12
Trial = Callable[[int], dict[str, float]]


def frame(values: np.ndarray | dict[str, np.ndarray]) -> pd.DataFrame:
    return pd.DataFrame(values).rename(columns=str).rename_axis("patient_id").reset_index()


def gain(patients: int, histology: str, censored: bool, seed: int) -> dict[str, float]:
    """One informative clinical predictor. A true gain is about 0.10 in AUC or C-index."""
    random = np.random.default_rng([seed, patients, censored])
    marker, lesion = random.normal(size=(2, patients))
    scores, effect = random.normal(size=(patients, SCORES)), 0.0
    if histology == "correlated":
        scores = 0.6 * marker[:, None] + 0.8 * scores
    elif histology == "one telling score":
        scores[:, 0], effect = lesion, 1.0
    elif histology == "six noisy views":
        scores[:, :6] = 0.7 * lesion[:, None] + 0.7 * scores[:, :6]
        lesion, effect = scores[:, :6].mean(axis=1) / np.sqrt(0.49 + 0.49 / 6), 1.0
    risk, settings = 0.95 * marker + effect * lesion, {"predictors": ["marker"], "repeats": 1}
    if censored:
        event, lost = random.exponential(np.exp(-risk) * 6), random.uniform(2, 10, patients)
        clinical = {"years": np.minimum(event, lost), "failed": event < lost}
        declared = {"statistics": {"survival": [{"time": "years", "event": "failed"}]}}
    else:
        clinical, declared = {"failed": random.random(patients) < expit(risk - 0.4)}, {}
        settings["outcomes"] = [{"variable": "failed"}]
    tables = analyse(
        frame(scores),
        frame(clinical | {"marker": marker}),
        None,
        declared | {"prediction": settings},
    )
    rows = tables["prediction_metrics"].dropna(subset="gain").set_index("feature_set")
    found = {"gain": rows.gain["combined"], "above 0": rows.gain_ci_low["combined"] > 0}
    found["scores alone above 0"] = rows.gain_ci_low["histology"] > 0
    if not censored:
        found["true gain"] = np.subtract(
            *(roc_auc_score(clinical["failed"], s) for s in (risk, marker))
        )
    return found


def dropout(kind: str, seed: int) -> dict[str, float]:
    """The score follows the eGFR at the biopsy, and has nothing to do with its slope."""
    random, patients = np.random.default_rng(seed), 150
    level, slope = random.normal(55, 15, patients), random.normal(-3, 4, patients)
    scores = 0.6 * (level[:, None] - 55) / 15 + 0.8 * random.normal(size=(patients, 5))
    years = np.arange(0, 5.1, 0.5)
    true = level[:, None] + slope[:, None] * years
    seen = (true + random.normal(0, 5, true.shape)).clip(1)
    leaves = {
        "at random": random.random(true.shape) < 0.1,
        "after a low value": np.roll(seen, 1, axis=1) < 30,
        "before a low value is seen": true < 30,
        "when falling fast": random.random(true.shape) < expit(-2.5 - (slope[:, None] + 3) / 2),
    }[kind]
    patient, visit = np.nonzero((leaves & (years > 0)).cumsum(axis=1) == 0)
    labs = pd.DataFrame(
        {"patient_id": patient, "years": years[visit], "egfr": seen[patient, visit]}
    )
    tests = analyse(frame(scores), None, labs, {"prediction": {"repeats": 1}})["associations"]
    tests = tests[tests.test == "mixed"]
    found, warned = tests.p < 0.05, tests.caution.notna()
    return {
        "P < 0.05": found.mean(),
        "caution": warned.mean(),
        "P < 0.05, no caution": (found & ~warned).mean(),
    }


def findings(seed: int) -> dict[str, float]:
    """With no effect, in a cohort of Lee et al.'s size: the share of families with a finding."""
    random, patients = np.random.default_rng(seed), 57
    months = random.exponential(60, patients)
    clinical = {
        "age": random.uniform(18, 80, patients),
        "sex": random.choice(["female", "male"], patients),
        "upcr": random.lognormal(0, 1, patients),
        "dipstick": random.choice(
            ["-", "±", "1+", "2+", "3+"], patients, p=[0.08] * 3 + [0.38] * 2
        ),
        "months": np.minimum(months, 60),
        "event": months < 60,
    }
    settings = {
        "statistics": {"survival": [{"time": "months", "event": "event"}]},
        "prediction": {"repeats": 1},
    }
    tests = analyse(frame(random.dirichlet([2] * 9, patients)), frame(clinical), None, settings)[
        "associations"
    ]
    families = tests.groupby(["test", "variable"]).p_bonferroni.min().dropna()
    return {"families with a finding": (families < 0.05).mean()}


def comparator(cohort: pd.DataFrame, patients: int, seed: int) -> dict[str, float]:
    own = cohort.sample(patients, random_state=seed).reset_index(drop=True)
    noise = np.random.default_rng(seed).normal(size=(patients, SCORES))
    settings = {
        "statistics": {"survival": [{"time": "years", "event": "failure"}]},
        "prediction": {"predictors": ["score"], "outcomes": [{"variable": "early"}]},
    }
    early = (own.years < 5).where((own.years >= 5) | (own.failure == 1))
    tables = analyse(
        frame(noise), frame(own.drop(columns="id").assign(early=early)), None, settings
    )
    rows = tables["prediction_metrics"].set_index(["outcome", "feature_set"])
    known = early.dropna().astype(bool)
    found = {"AUC of the raw score": roc_auc_score(known, own.score[known.index])}
    found["AUC of the clinical model"] = rows.auc["early", "clinical"]
    for outcome in ("early", "time to failure"):
        found[f"false gain, {outcome}"] = rows.gain_ci_low[outcome, "combined"] > 0
    return found


def speed() -> None:
    random, patients, visits = np.random.default_rng(0), 500, 200
    scores, years = random.dirichlet([2] * 100, patients), random.uniform(0, 8, (patients, visits))
    years[:, 0], level = 0, random.uniform(25, 110, patients)
    slope = random.normal(-2, 3, patients) - 200 * scores[:, 0]
    egfr = (level[:, None] + slope[:, None] * years + random.normal(0, 5, years.shape)).clip(2, 200)
    labs = pd.DataFrame(
        {
            "patient_id": np.repeat(range(patients), visits),
            "years": years.ravel(),
            "egfr": egfr.ravel(),
        }
    )
    clinical = {
        "age": random.uniform(18, 80, patients),
        "sex": random.choice(["female", "male"], patients),
        "diagnosis": random.choice(["IgAN", "FSGS", "MN", "DKD"], patients),
        "UACR (mg/g)": random.lognormal(5, 1, patients),
        "site": random.choice(["north", "south", "east"], patients),
        "systolic": random.normal(130, 15, patients),
        "diabetes": random.random(patients) < 0.3,
        "died": random.random(patients) < 0.15,
        "mest_t": random.integers(3, size=patients),
    }
    started = time.perf_counter()
    tables = analyse(
        frame(scores), frame(clinical), labs, {"statistics": {"covariates": ["age", "sex"]}}
    )
    tests, models = tables["associations"].p.count(), tables["prediction_metrics"].measure.count()
    print(f"{tests} tests and {models} models in {time.perf_counter() - started:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["gains", "dropout", "findings", "comparator", "speed"])
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    trials: dict[str, tuple[Trial, int]] = {"no effect": (findings, options.cohorts)}
    if options.what == "speed":
        return speed()
    if options.what == "gains":
        cases = [(n, kind, False) for n in (60, 200, 600) for kind in ("noise", "correlated")]
        cases += [(200, "one telling score", False), (200, "six noisy views", False)]
        cases += [
            (60, "correlated", True),
            (200, "correlated", True),
            (200, "one telling score", True),
        ]
        trials = {str(case): (partial(gain, *case), options.cohorts) for case in cases}
    elif options.what == "dropout":
        kinds = (
            "at random",
            "after a low value",
            "before a low value is seen",
            "when falling fast",
        )
        trials = {kind: (partial(dropout, kind), options.cohorts) for kind in kinds}
    elif options.what == "comparator":
        cohort = pd.read_csv(options.data / "clinical" / "ktfs.csv")
        trials = {
            f"{n} patients": (partial(comparator, cohort, n), times)
            for n, times in ((len(cohort), 1), (400, 20))
        }
    with threadpool_limits(1), ProcessPoolExecutor() as pool:
        for title, (trial, times) in trials.items():
            means = pd.DataFrame(pool.map(trial, range(times))).astype(float).mean()
            print(title, means.round(3).to_dict(), flush=True)
    return None


if __name__ == "__main__":
    main()
