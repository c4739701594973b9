"""The tests, as the pages show them. Their counts, ranks and verdicts are the table's own."""

from collections import Counter

from renal_assets.report.sources import Row, Sources, grouped
from renal_assets.report.wording import (
    effect,
    effect_size,
    unadjusted,
    variable_title,
    without_flagged,
)
from renal_assets.results.layout import GRADES_METHOD

_MAX_FINDINGS, MAX_LISTED = 12, 40
_KEY = ("stain", "feature", "variable")


def read_tests(sources: Sources) -> list[Row]:
    """The primary tests, then the others by rank. Each has the rows that say more of it."""
    with_unit = "t LEFT JOIN (SELECT variable, unit FROM variables) USING (variable)"
    rows = sources.rows(
        f"FROM associations {with_unit} ORDER BY role DESC, rank, stain, feature, variable, t.rowid"
    )
    subgroups = grouped(sources.rows(f"FROM subgroup_effects {with_unit} ORDER BY t.rowid"), *_KEY)
    main, details = list[Row](), list[Row]()
    for row in rows:
        row |= {"effect": effect(row), "title": variable_title(row["variable"])}
        row |= {"without_flagged": without_flagged(row), "unadjusted": unadjusted(row)}
        is_detail = row["role"] != "primary" and row["test"] in ("dunnett", "trend", "logistic")
        (details if is_detail else main).append(row)
    by_test = grouped((row for row in details if row["p"] is not None), *_KEY)
    for row in main:
        key = tuple(row[name] for name in _KEY)
        row["score"], row["details"] = sources.features.get(key[:2]), by_test.get(key, [])
        row["subgroups"] = [
            own | {"size": own["reason"] or effect_size(own)} for own in subgroups.get(key, [])
        ]
    return main


def findings(tests: list[Row]) -> Row:
    """What the overview shows of them."""
    exploratory = [row for row in tests if row["rank"]]
    found = [row for row in exploratory if row["survives"]]
    return {
        "primary": [row for row in tests if row["role"] == "primary"],
        "findings": found[:_MAX_FINDINGS],
        "n_findings": len(found),
        "n_tests": len(exploratory),
        "no_estimate": Counter(row["reason"] for row in tests if row["reason"]).most_common(5),
        "grades": [row for row in found[_MAX_FINDINGS:] if row["method"] == GRADES_METHOD][
            :MAX_LISTED
        ],
    }
