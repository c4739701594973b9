"""Our estimates and R's on real cohorts: the largest relative difference of each.

    python -m benchmarks.against_r DATA

It needs R with survival, cmprsk, nlme, mice, riskRegression and jsonlite. No cohort has histology,
so a clinical column stands in for the score. The grade, the proteinuria and the gaps are synthetic.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from renal_assets_tests.statistics.follow_up import TOLERANCES, both_sides, simulated

COLUMNS = ["patient_id", "years", "ending", "age", "sex", "score"]


def cohorts(folder: Path) -> dict[str, tuple[pd.DataFrame, pd.DataFrame | None]]:
    divat, leuven, gfr = (
        pd.read_csv(folder / f"{name}.csv").rename(columns={"id": "patient_id"})
        for name in ("divat", "leuven-patients", "leuven-gfr")
    )
    divat["ending"] = divat.event.map({"censored": 0, "dialysis": 1, "death": 2})
    divat = divat.assign(years=divat.days / 365.25, score=divat.transplant_year - 2000)
    leuven = leuven.rename(
        columns={"fuyears": "years", "failure": "ending", "gender": "sex", "weight": "score"}
    )
    return {
        "divat": (divat[COLUMNS].dropna(), None),
        "leuven": (leuven[COLUMNS].dropna(), gfr),
        "simulated": simulated(),
    }


if __name__ == "__main__":
    table = {}
    for title, (patients, labs) in cohorts(Path(sys.argv[1]) / "clinical").items():
        ours, theirs = both_sides(patients, labs)
        table[title] = {
            k: np.abs(np.divide(ours[k], np.maximum(np.abs(v), 1e-300)) - np.sign(v)).max()
            for k, v in theirs.items()
        }
    print(
        pd.DataFrame(table | {"tolerance": TOLERANCES}).to_string(
            float_format="{:.0e}".format, na_rep=""
        )
    )
