"""Results in plain words."""

import math
from typing import Any

Row = dict[str, Any]
_VARIABLES = {
    "egfr": "eGFR",
    "egfr_slope": "eGFR slope",
    "egfr_one_year": "eGFR at one year",
    "upcr": "urine protein/creatinine",
}
_UNITS = {
    "egfr": " mL/min/1.73 m²",
    "egfr_slope": " mL/min/1.73 m² a year",
    "creatinine": " mg/dL",
    "age": " years",
}


def number(value: float | None) -> str:
    """Three significant figures, with no exponent from a ten-thousandth up."""
    if value is None:
        return ""
    text = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return text.replace("-", "\N{MINUS SIGN}")


def p_value(value: float | None) -> str:
    return "" if value is None else "< 0.001" if value < 0.001 else f"{value:.3f}"


def variable_title(name: str) -> str:
    return _VARIABLES.get(name, name.replace("_", " "))


def outcome_title(outcome: str) -> str:
    name, *rule = outcome.split(" ", 1)
    return " ".join([variable_title(name), *rule]).replace(">=", "≥")


def survives(row: Row) -> bool:
    """A primary test answers to Holm; any other to Bonferroni and to Benjamini-Hochberg."""
    columns = ("p_holm",) if row["role"] == "primary" else ("p_bonferroni", "p_bh")
    return all(row[column] is not None and row[column] < 0.05 for column in columns)


def without_flagged(row: Row) -> str | None:
    """The same test in the patients who have no flagged slide, if there are others."""
    if row["n_unflagged"] is None or row["p"] is None:
        return None
    lead = f"Without the flagged slides ({row['n_unflagged']} patients)"
    if row["p_unflagged"] is None:
        return f"{lead} there is no estimate."
    own = {key: row[f"{key}_unflagged"] for key in ("estimate", "ci_low", "ci_high")}
    size = "" if own["estimate"] is None else f" {effect(row | own)}"
    return f"{lead}: P {p_value(row['p_unflagged'])}.{size}"


def effect(row: Row) -> str:
    """What a row of associations says, of a score that the reader has just been given."""
    variable = variable_title(row["variable"])
    if row["reason"]:
        return f"No estimate for {variable}. {row['reason']}"
    if row["estimate"] is None:
        return (
            f"Across the levels of {variable}, the model explains {row['r2']:.0%} of the variance."
        )
    values = [row[key] * (row["score_sd"] or 1) for key in ("estimate", "ci_low", "ci_high")]
    step = f"For each standard deviation more of this score ({number(row['score_sd'])})"
    if row["test"] == "cox":
        ratio, low, high = (number(math.exp(min(value, 700))) for value in values)
        return (
            f"{step}, the hazard of {variable} is {ratio} times as high (95% CI {low} to {high})."
        )
    sign, direction = (-1, "lower") if values[0] < 0 else (1, "higher")
    low, high = sorted(sign * value for value in values[1:])
    size, interval = number(abs(values[0])), f"{direction} (95% CI {number(low)} to {number(high)})"
    if row["test"] == "linear":
        return f"{step}, {variable} is {size}{_UNITS.get(row['variable'], '')} {interval}."
    if row["method"] == "mest_c":
        return (
            f"At grade {row['level']} against {row['reference']}, {variable} is {size} {interval}."
        )
    return (
        f"Where {variable} is {row['level']} and not {row['reference']}, the "
        f"score is {size} {interval}."
    )
