"""Which patients each test had, and why it lacked the others."""

from collections import defaultdict

import pandas as pd

from renal_assets.methods.clinical.association_tables import LOSSES, SAMPLES
from renal_assets.statistics.associations import Analysis, named_by
from renal_assets.statistics.variables import Row

_Key = tuple[str, str, int, tuple[tuple[str, str], ...]]
"""The stain, the variable, the stain's patients, and each who is lost with the reason."""


class Samples:
    def __init__(self) -> None:
        self._numbers: dict[_Key, int] = {}
        self._scores: dict[int, dict[str, None]] = defaultdict(dict)

    def number(self, rows: list[Row], analysis: Analysis, scores: pd.DataFrame) -> None:
        """Give each of one stain and method's `rows` its sample."""
        alike, outcomes = defaultdict(list), {named_by(own).name: own for own in analysis.outcomes}
        known = {feature: score.notna().to_numpy().tobytes() for feature, score in scores.items()}
        for row in (row for row in rows if "n" in row):
            alike[row["variable"], known[row["feature"]]].append(row)
        for (variable, _), own in alike.items():
            features = dict.fromkeys(row["feature"] for row in own)
            losses = analysis.losses(scores[own[0]["feature"]], outcomes[variable])
            key = own[0]["stain"], variable, len(scores), tuple(sorted(losses.items()))
            number = self._numbers.setdefault(key, len(self._numbers) + 1)
            self._scores[number] |= (
                {own[0]["method"]: None} if len(features) == len(known) else features
            )
            for row in own:
                row["sample"] = number

    def rows(self) -> dict[str, list[Row]]:
        samples, losses = list[Row](), list[Row]()
        for (stain, variable, everyone, lost), number in self._numbers.items():
            sizes = {"n_cohort": everyone, "n": everyone - len(lost)}
            names = {
                "stain": stain,
                "variable": variable,
                "scores": ", ".join(self._scores[number]),
            }
            samples.append({"sample": number} | names | sizes)
            losses += [{"sample": number, "patient_id": id_, "reason": why} for id_, why in lost]
        return {SAMPLES.name: samples, LOSSES.name: losses}
