"""All the statistics of a synthetic study of 68 patients, 40 scores and 10 variables.

python benchmarks/statistics_time.py
"""

import time

import numpy as np
import pandas as pd

from renal_assets.statistics.associations import Analysis, correct
from renal_assets.statistics.prediction import Predictor
from renal_assets.statistics.variables import Survival, Variable

PATIENTS, SCORES = 68, 40


def main() -> None:
    random = np.random.default_rng(0)
    scores = pd.DataFrame(random.dirichlet([2] * SCORES, PATIENTS)).add_prefix("score_")
    variables = [Variable(f"value_{n}") for n in range(5)]
    variables += [Variable(f"grade_{n}", "ordered", tuple("01234")) for n in range(5)]
    survival = Survival(Variable("months"), Variable("event", "binary", ("0", "1")), "1")
    patients = pd.DataFrame(
        {
            v.name: random.choice(v.levels, PATIENTS) if v.levels else random.random(PATIENTS)
            for v in (*variables, survival.time, survival.event)
        }
    )
    started = time.perf_counter()
    correct(list(Analysis(patients, variables, variables[:1], [survival]).test_scores(scores)))
    tested = time.perf_counter()
    for truth in random.random((2, PATIENTS)) < 0.5:
        histology = [Variable(name) for name in scores]
        Predictor(patients.join(scores), truth, variables[3:9], histology).cross_validate()
    print(
        f"associations {tested - started:.1f} s, two outcomes {time.perf_counter() - tested:.1f} s"
    )


if __name__ == "__main__":
    main()
