"""Correct for the number of tests, and say which survive."""

from collections import defaultdict
from collections.abc import Sequence

from statsmodels.stats.multitest import multipletests

from renal_assets.statistics.variables import Row

DETAILS = ("dunnett", "trend", "logistic")
"""Tests that say more of an ANOVA. None is a finding of its own, unless declared as primary."""
_LEVEL = 0.05


def correct(rows: Sequence[Row]) -> None:
    """Add p_bonferroni, p_bh, `survives` and `rank`, and p_holm where the `role` is primary.

    Bonferroni's family is the features of one stain and method, for one variable and test.
    """
    tested = [row for row in rows if row.get("p") is not None]
    families = defaultdict(list)
    for row in tested:
        families[row.get("stain"), row.get("method"), row["variable"], row["test"]].append(row)
    for family in families.values():
        features = len({row["feature"] for row in family})
        for row in family:
            row["p_bonferroni"] = min(1.0, row["p"] * features)
    primary = [row for row in tested if row.get("role") == "primary"]
    for column, method, chosen in (("p_bh", "fdr_bh", tested), ("p_holm", "holm", primary)):
        if chosen:
            adjusted = multipletests([row["p"] for row in chosen], method=method)[1]
            for row, p in zip(chosen, adjusted, strict=True):
                row[column] = p
    for row in primary:
        row["survives"] = bool(row["p_holm"] < _LEVEL)
    others = [row for row in tested if "survives" not in row and row["test"] not in DETAILS]
    for rank, row in enumerate(sorted(others, key=lambda row: row["p"]), start=1):
        row |= {"survives": bool(max(row["p_bonferroni"], row["p_bh"]) < _LEVEL), "rank": rank}
