"""What the statistics report on simulated cohorts whose truth is known.

    python benchmarks/simulated_cohorts.py [--cohorts 200]

A cohort has the shape of Lee et al.'s: 57 patients, 9 word shares, the 5 coefficients through
them, and 4 clinical predictors.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy import stats

from renal_assets.clustering.words import histogram_polynomial
from renal_assets.statistics.associations import Analysis, correct
from renal_assets.statistics.prediction import Predictor
from renal_assets.statistics.roc import auc
from renal_assets.statistics.variables import Survival, Variable

PATIENTS, CASES, WORDS, TRUE_AUC = 57, 27, 9, 0.9
CLINICAL = [
    Variable("age"),
    Variable("sex", "binary", ("female", "male")),
    Variable("race", "nominal", ("a", "b", "c")),
    Variable("diagnosis", "nominal", ("a", "b", "c", "d")),
]
DIPSTICK = Variable("dipstick", "ordered", ("-", "±", "1+", "2+", "3+"))
EVENT = Survival(Variable("months"), Variable("event", "binary", ("no", "yes")), "yes")


def simulate(seed: int, planted: bool) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Clinical values, scores and the outcome. A planted effect is in the first word's share."""
    random = np.random.default_rng([seed, planted])
    truth = random.permutation(np.arange(PATIENTS) < CASES)
    shift = np.sqrt(2) * stats.norm.ppf(TRUE_AUC) * planted * (truth - 0.5)
    first = stats.beta.ppf(stats.norm.cdf(random.normal(size=PATIENTS) + shift), 2, 2 * WORDS - 2)
    others = random.dirichlet([2] * (WORDS - 1), PATIENTS) * (1 - first[:, None])
    shares = np.column_stack([first, others])
    scores = pd.DataFrame(np.hstack([shares, [histogram_polynomial(row) for row in shares]]))
    months = random.exponential(60, PATIENTS)
    patients = pd.DataFrame(
        {variable.name: random.choice(variable.levels, PATIENTS) for variable in CLINICAL[1:]}
        | {
            "age": random.uniform(18, 80, PATIENTS),
            "creatinine": random.lognormal(0, 0.4, PATIENTS),
            "dipstick": random.choice(DIPSTICK.levels, PATIENTS, p=[0.08, 0.08, 0.08, 0.38, 0.38]),
            "months": np.minimum(months, 60),
            "event": np.where(months < 60, "yes", "no"),
        }
    )
    return patients, scores.add_prefix("score_"), truth


def aucs(seed: int, planted: bool) -> dict[str, float]:
    patients, scores, truth = simulate(seed, planted)
    histology = [Variable(name) for name in scores]
    predictor = Predictor(patients.join(scores), truth, CLINICAL, histology, seed)
    found = predictor.cross_validate(repeats=1).probabilities
    return {name: auc(truth, probability).estimate for name, probability in found.items()}


def findings(seed: int) -> pd.Series:
    """Whether each family of tests has a Bonferroni finding."""
    patients, scores, _ = simulate(seed, planted=False)
    variables = [*CLINICAL, Variable("creatinine"), DIPSTICK]
    rows = list(Analysis(patients, variables, survivals=[EVENT]).test_scores(scores))
    correct(rows)
    return pd.DataFrame(rows).groupby(["test", "variable"])["p_bonferroni"].min().dropna() < 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=200)
    seeds = range(parser.parse_args().cohorts)
    with ProcessPoolExecutor() as pool:
        families = pd.concat(pool.map(findings, seeds))
        print(f"No effect: {families.mean():.1%} of {len(families)} families have a finding")
        print(families.groupby(["test", "variable"]).mean().round(3).to_string(), flush=True)
        for planted, title in ((True, f"True AUC {TRUE_AUC}"), (False, "No effect")):
            table = pd.DataFrame(pool.map(aucs, seeds, [planted] * len(seeds)))
            print(f"{title}: mean reported AUC\n{table.mean().round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
