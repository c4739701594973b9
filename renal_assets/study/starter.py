"""The files with which `renal init` starts a study."""

import csv
import io
import json
import re
from collections.abc import Iterable

from pydantic import BaseModel

from renal_assets.errors import StudyError
from renal_assets.study.settings import Settings
from renal_assets.study.sheets import inert
from renal_assets.study.slide_list import HEADERS

_FIELDS = {"patient": "patient_id", "biopsy": "biopsy_id", "stain": "stain", "site": "site"}
_EXAMPLES = {
    "methods": '["words", "spatial", "glomeruli", "patches", "morphometry"]',
    "preset": '"lee2022"',
    "classes": '{ G = "glomerulus", Fold = "ignore" }',
    "k": "9",
    "slides_in_flight": "2",
    "hung_minutes": "30",
    "mpp": "2.0",
    "size": "224",
    "mean": "[0.5, 0.5, 0.5]",
    "std": "[0.5, 0.5, 0.5]",
    "pooling": '"class"',
    "arguments": "{ init_values = 1e-5 }",
    "date_order": '"dmy"',
    "columns": '{ patient_id = "Study no", egfr = "Baseline eGFR" }',
    "lab_columns": '{ date = "Drawn on" }',
    "kinds": '{ ward = "nominal" }',
    "levels": '{ response = ["none", "partial", "complete"] }',
    "creatinine_unit": '"umol/L"',
    "covariates": '["age", "sex"]',
    "primary": '[{ variable = "egfr", feature = "word_03" }]',
    "survival": '[{ time = "months", event = "kidney_failure" }]',
    "outcomes": '[{ variable = "upcr", at_least = 1.0 }]',
    "predictors": '["age", "sex"]',
    "swapped_dates": "true",
    "decimal_mark": '","',
    "encoding": '"shift_jis"',
    "frame": '"slide"',
    "codes": '{ sex = { 1 = "male", 2 = "female" } }',
    "missing": '{ proteinuria = [99], "*" = ["ND"] }',
    "limits": '"limit"',
    "units": '{ creatinine = "mg/L" }',
    "rows": '{ visit = "baseline" }',
    "lab_rows": '{ test = "CREA" }',
    "confirmed": '["egfr"]',
    "log": '["upcr", "crp"]',
    "subgroups": '["sex"]',
    "pathology": '["ifta", "mest_t"]',
    "risk_scores": '["igan_risk"]',
}


def commented_settings() -> str:
    """A study.toml that shows every setting, commented out."""
    intro = "# Settings of this study. Take away a line's leading # to change it.\n\n"
    return intro + _section(Settings())


def _section(section: BaseModel) -> str:
    lines = []
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel):
            lines.append(f"\n[{name}]\n{_section(value)}")
        else:
            shown = json.dumps(value) if value else _EXAMPLES.get(name, json.dumps(value))
            lines.append(f"# {f'{name} = {shown}':<28} # {field.description}\n")
    return "".join(lines)


def slide_list_for(slide_ids: Iterable[str], pattern: str | None) -> tuple[str, list[str]]:
    """The text of a slides.csv, and the slides whose names `pattern` does not fit."""
    expression = _compile(pattern or "{patient}")
    text, unmatched = io.StringIO(), []
    writer = csv.DictWriter(text, list(HEADERS), lineterminator="\n")
    writer.writeheader()
    for slide_id in slide_ids:
        match = expression.fullmatch(slide_id)
        if match is None:
            unmatched.append(slide_id)
        row = {"slide_id": slide_id} | (match.groupdict() if match else {})
        if "{patient}" not in (pattern or ""):
            row["patient_id"] = slide_id
        writer.writerow({name: inert(value) for name, value in row.items()})
    return text.getvalue(), unmatched


def with_blanks_filled(existing: bytes, fresh: str) -> str | None:
    """A list that `renal init` wrote, with `fresh`'s rows for those that say nothing yet."""
    header, *rows = fresh.splitlines(keepends=True)
    if not existing.startswith(header.encode("utf-8-sig")):
        return None
    filled = {}
    for row in rows:
        slide_id = row[: row.index('",') + 1] if row.startswith('"') else row.partition(",")[0]
        for patient in ("", slide_id):
            filled[f"{slide_id},{patient}{',' * (len(HEADERS) - 2)}\n"] = row
    before = existing.decode("utf-8-sig", "surrogateescape")
    after = "".join(filled.get(line, line) for line in before.splitlines(keepends=True))
    return after if after != before else None


def _compile(pattern: str) -> re.Pattern[str]:
    parts, names = [], []
    for index, part in enumerate(re.split(r"\{(\w*)\}", pattern)):
        if index % 2 == 0:
            parts.append(re.escape(part).replace(r"\*", ".*?"))
        elif part in _FIELDS and part not in names:
            names.append(part)
            parts.append(f"(?P<{_FIELDS[part]}>.+?)")
        else:
            names.clear()
            break
    if not names:
        raise StudyError(
            "A pattern holds {patient}, {biopsy}, {stain} or {site}, each at most once, "
            "and * for anything else. For P12_PAS_3.svs it is '{patient}_{stain}_*'."
        )
    return re.compile("".join(parts))
