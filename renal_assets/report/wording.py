"""Results in plain words."""

import math
import re
from collections.abc import Iterable
from typing import Any

from renal_assets.results.layout import GRADES_METHOD

Row = dict[str, Any]
_VARIABLES = {
    "egfr": "eGFR",
    "egfr_slope": "eGFR slope",
    "egfr_one_year": "eGFR at one year",
    "upcr": "urine protein/creatinine",
    "uacr": "urine albumin/creatinine",
    "kidney_event": "kidney event",
    "kfre_2y": "KFRE at 2 years",
    "kfre_5y": "KFRE at 5 years",
    **{f"mest_{letter}": f"MEST-C {letter.upper()}" for letter in "mestc"},
}
MEASURES = {"auc": "AUC", "c_index": "C-index", "r2": "R²"}
_FOR_A_READER = {
    "slides.csv gives": "slide assigned to no patient",
    "There is no clinical row": "no clinical data",
    "No clinical row has": "no clinical data for the index biopsy",
    "Which biopsy is": "order of the biopsies unknown",
    "The clinical table cannot": "no clinical data",
    "No kidney cortex": "no kidney cortex in the biopsy",
    "No lab value within": "no eGFR near the biopsy",
    "No such score": "score not available",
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
    """Of a variable, a score as METHOD:FEATURE, or a list of those, each perhaps after "log"."""

    def title(found: re.Match[str]) -> str:
        return _VARIABLES.get(found[0], found[0].replace("_", " "))

    return (
        re.sub(r"\w+", title, re.sub(r"(?:([\w&]+):)?\w+:", r"\1 ", name))
        .replace("  ", " ")
        .strip()
    )


def outcome_title(outcome: str) -> str:
    name, sign, rule = re.split(r"( >= | < | = |$)", outcome, maxsplit=1)
    if name == "time to kidney_event":
        return "time to progression" if rule == "progression" else f"time to {rule}"
    return variable_title(name) + sign.replace(">=", "≥") + rule


def loss_title(reason: str) -> str:
    """Why a patient was left out, without the advice on how to mend it."""
    if known := [title for start, title in _FOR_A_READER.items() if reason.startswith(start)]:
        return known[0]
    first = variable_title(re.split(r"\.(?: |$)", reason)[0])
    return first if first[1:2].isupper() else first[:1].lower() + first[1:]


def with_limits(row: Row, name: str, sign: str = "") -> str:
    """A figure of prediction_metrics, and its interval."""
    prefix = "" if name == "auc" else f"{name}_"
    value, low, high = (row[key] for key in (name, f"{prefix}ci_low", f"{prefix}ci_high"))
    digits = 3 if sign else 2
    limits = "" if low is None else f" ({low:.{digits}f} to {high:.{digits}f})"
    return (
        "" if value is None else f"{value:{sign}.{digits}f}{limits}".replace("-", "\N{MINUS SIGN}")
    )


def without_flagged(row: Row) -> str | None:
    """The same test in the patients who have no flagged slide, if there are others."""
    if row["n_unflagged"] is None or row["p"] is None:
        return None
    return _repeated(
        row, "unflagged", f"Without the flagged slides ({row['n_unflagged']} patients)"
    )


def unadjusted(row: Row) -> str | None:
    return None if row["p_unadjusted"] is None else _repeated(row, "unadjusted", "Unadjusted")


def _repeated(row: Row, suffix: str, lead: str) -> str:
    if row[f"p_{suffix}"] is None:
        return f"{lead} there is no estimate."
    own = {key: row[f"{key}_{suffix}"] for key in ("estimate", "ci_low", "ci_high")}
    size = "" if own["estimate"] is None else f"{effect_size(row | own)}, "
    return f"{lead}: {size}P {p_value(row[f'p_{suffix}'])}."


def effect_size(row: Row) -> str:
    """With its `unit` and interval, per deviation of the score. All three keep their signs."""
    values = [row[key] * (row["score_sd"] or 1) for key in ("estimate", "ci_low", "ci_high")]
    of_variable = row["test"] in ("linear", "mixed") or row["method"] == GRADES_METHOD
    if row["test"] in ("cox", "logistic") or (of_variable and row["scale"] == "log"):
        ratio, low, high = (number(math.exp(min(value, 700))) for value in values)
        return f"{ratio} times as high (95% CI {low} to {high})"
    size, low, high = ("+" * (value > 0) + number(value) for value in values)
    unit = f" {row['unit']}" if of_variable and row["unit"] else ""
    return f"{size}{unit} (95% CI {low} to {high})"


def effect(row: Row) -> str:
    """What a row of associations says, of a score that the reader has just been given."""
    variable, test = variable_title(row["variable"]), row["test"]
    if row["reason"]:
        return f"No estimate for {variable}. {row['reason']}"
    is_grade = row["method"] == GRADES_METHOD
    groups, compared = (
        (variable_title(row["feature"]), variable) if is_grade else (variable, "the score")
    )
    if row["estimate"] is None:
        left = " that the covariates leave" * bool(row["covariates"])
        return (
            f"The levels of {groups} explain {row['partial_r2']:.0%} of the variance in "
            f"{compared}{left}."
        )
    size = effect_size(row)
    differs = "is" if "times" in size else "differs by"
    if test == "trend":
        return f"From each level of {groups} to the next, {compared} {differs} {size}."
    if test in ("anova", "dunnett"):
        return (
            f"Where {groups} is {row['level']} and not {row['reference']}, {compared} {differs} "
            f"{size}."
        )
    step = f"For each standard deviation more of this score ({number(row['score_sd'])})"
    step = f"For each grade of {groups}" if is_grade else step
    if test == "logistic":
        return f"{step}, the odds that {variable} is {row['level']} are {size}."
    if test == "cox":
        return f"{step}, the hazard of {event_title(row)} is {size}."
    return f"{step}, {variable} {differs} {size}."


def event_title(row: Row) -> str:
    """Of a row with the event's `variable` and `level`."""
    variable, level = variable_title(row["variable"]), row["level"]
    if level in ("yes", "1", "positive"):
        return variable
    return str(level) if row["variable"] == "kidney_event" else f"{variable} = {level}"


def listed(names: Iterable[str]) -> str:
    *others, last = list(dict.fromkeys(names)) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def horizon_title(row: Row) -> str:
    return (
        f"{row['horizon']:g} {row['time_unit']}" if row["time_unit"] else f"time {row['horizon']:g}"
    )
