"""Does noise gain over a good clinical score? On the kidney transplant failure score's cohort.

python benchmarks/comparator.py DATA
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from renal_assets.statistics.prediction import Predictor, metrics
from renal_assets.statistics.roc import auc
from renal_assets.statistics.variables import Variable

YEARS, PATIENTS, NOISE, TRIALS = 5, 200, 12, 20


def trial(cohort: pd.DataFrame, seed: int) -> dict[str, float]:
    patients = cohort.sample(PATIENTS, random_state=seed).reset_index()
    noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(PATIENTS, NOISE))).add_prefix("n")
    truth, histology = (patients.years < YEARS).to_numpy(), [*map(Variable, noise)]
    found = Predictor(patients.join(noise), truth, [Variable("score")], histology).cross_validate(1)
    row = {"raw score": auc(truth, patients.score.to_numpy()).estimate}
    baselines = {
        "forest": found.probabilities["clinical"],
        "comparator": found.comparator(truth, "combined"),
    }
    for name, baseline in baselines.items():
        row[name] = auc(truth, baseline).estimate
        gain = metrics(truth, found.probabilities["combined"], baseline)
        row[f"false gains over the {name}"] = gain["gain_ci_low"] > 0
    return row


if __name__ == "__main__":
    everyone = pd.read_csv(Path(sys.argv[1]) / "clinical" / "ktfs.csv")
    known = everyone[(everyone.years >= YEARS) | (everyone.failure == 1)]
    print(pd.DataFrame([trial(known, seed) for seed in range(TRIALS)]).mean().round(3).to_string())
