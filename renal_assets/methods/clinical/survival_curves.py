"""The curves of each time to an event: in all patients, and by thirds of a few scores."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from renal_assets.methods.clinical.patients import Cohort
from renal_assets.methods.scores.outputs import FEATURE
from renal_assets.results.layout import ALL_STAINS
from renal_assets.statistics.curves import curves
from renal_assets.statistics.design import MIN_PATIENTS, follow_up
from renal_assets.statistics.variables import Row, Survival

_EXPLORED = 2


def curve_rows(
    cohort: Cohort, patients: pd.DataFrame, outcomes: Sequence[Survival], tests: list[Row]
) -> Iterator[Row]:
    """The scores are those of the primary tests, and the two with the smallest P of the others."""
    for outcome in (own for own in outcomes if not (own.time.blocked or own.event.blocked)):
        known = patients.dropna(subset=[outcome.time.name, outcome.event.name])
        if len(known) < MIN_PATIENTS or (known[outcome.time.name].astype(float) < 0).any():
            continue
        labels = {"variable": outcome.event.name, "level": outcome.level}
        own = [
            row for row in tests if row["stain"] and "p" in row and labels.items() <= row.items()
        ]
        own.sort(key=lambda row: (row["role"] != "primary", row["p"]))
        groups = [({"stain": ALL_STAINS, "third": "all"}, known)]
        for row in own[: _EXPLORED + sum(row["role"] == "primary" for row in own)]:
            scores = cohort.stains[row["stain"]].scores(row["method"])[row["feature"]]
            score = scores.reindex(known.index).dropna()
            thirds = np.searchsorted(score.quantile([1 / 3, 2 / 3]), score)
            groups += [
                (
                    {key: row[key] for key in FEATURE} | {"third": name},
                    known.loc[score.index[thirds == place]],
                )
                for place, name in enumerate(("low", "middle", "high"))
                if place in thirds
            ]
        labels["time_variable"] = outcome.time.name
        for names, group in groups:
            for point in curves(*follow_up(group, outcome)).to_dict("records"):
                yield point | labels | names
