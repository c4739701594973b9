"""Which column is which, and in what unit."""

import re
from collections.abc import Mapping

from renal_assets.errors import BadInputError
from renal_assets.statistics.kidney_function import UMOL_PER_MG_DL
from renal_assets.study.analysis_settings import DAYS
from renal_assets.study.clinical.records import variable_name
from renal_assets.study.sheets import Sheet, Source, read_sheet
from renal_assets.study.slide_list import HEADERS

MAX_COLUMNS = 500
GRADES = ("mest_m", "mest_e", "mest_s", "mest_t", "mest_c")
_FAILURES = {
    "dialysis": "dialysis",
    "transplant": "transplant|transplantation",
    "kidney_failure": "kidneyfailure|eskd|esrd|krt|rrt",
}
_BASELINE = "(?:baseline|biopsy)?(?:{})(?:atbiopsy|baseline|atbaseline)?"
_EGFR = "egfr|egfrckdepi(?:2009|2021)?"
_PROTEIN = "urineprotein|urinaryprotein|proteinuria|24hurineprotein|uprot"
_CREATININE = _BASELINE.format("(?:serum|plasma|s)?(?:creatinine?|creat|crea|cre|cr)|kreatinin")
_PER_GRAM = {"gg": 1.0, "ggcr": 1.0, "mgmg": 1.0, "mgg": 1e-3, "mggcr": 1e-3, "mgmmol": 0.00884}
_EGFR_UNITS = dict.fromkeys(("mlmin173m2", "mlmin173", "mlminper173m2"), 1.0)

UNITS: dict[str, dict[str, float]] = {
    "age": dict.fromkeys(("years", "year", "yrs", "yr", "y"), 1.0),
    "creatinine": {"mgdl": 1.0, "umoll": 1 / UMOL_PER_MG_DL, "micromoll": 1 / UMOL_PER_MG_DL},
    "egfr": _EGFR_UNITS,
    "egfr_one_year": _EGFR_UNITS,
    "urine_protein": {"gday": 1.0, "gd": 1.0, "g24h": 1.0, "mgday": 1e-3, "mg24h": 1e-3},
    "upcr": _PER_GRAM,
    "uacr": {unit: 1000 * factor for unit, factor in _PER_GRAM.items()} | {"ugmg": 1.0},
}
"""By role and unit, the factor that gives years, mg/dL, g/day, g/g or, for albumin, mg/g."""

_PATIENT = "patient(?:id)?|subjectid|participantid"
CLINICAL = {
    "patient_id": _PATIENT,
    "biopsy_id": "biopsy(?:id)?",
    "biopsy_date": "biopsydate|dateofbiopsy|bxdate",
    "birth_date": "birthdate|dateofbirth|dob",
    "site": "site|centre|center",
    "age": _BASELINE.format("age"),
    "sex": "sex|gender",
    "race": "race",
    "diagnosis": "diagnosis|primarydiagnosis|dx",
    "creatinine": _CREATININE,
    "egfr": _BASELINE.format(_EGFR),
    "egfr_one_year": "egfr(?:at)?(?:oneyear|1year|1yr|1y|12m|12months)",
    "egfr_slope": "egfrslope",
    "upcr": _BASELINE.format("upcr|upc|(?:urine)?protein(?:to)?creatinine(?:ratio)?")
    + f"|(?:{_PROTEIN})(?=(?:{'|'.join(_PER_GRAM)})$)",
    "urine_protein": _BASELINE.format(_PROTEIN),
    "uacr": _BASELINE.format("uacr|(?:urine|urinary)?albumin(?:to)?creatinine(?:ratio)?")
    + f"|acr(?=(?:{'|'.join(_PER_GRAM)})$)",
    "death_date": "deathdate|dateofdeath",
    "last_seen_date": "(?:dateof)?(?:last(?:seen|contact|visit|followup|fu)|endoffollowup)(?:date)"
    "|dateoflast(?:contact|visit|followup)|last(?:seen|contact)|censor(?:ing)?date",
    **_FAILURES,
    **{f"{k}_date": f"(?:{v})(?:start)?date|dateof(?:{v})" for k, v in _FAILURES.items()},
    "mest_c_all": "mestcall|mestscore|mest|oxford(?:score|classification)?",
    **{grade: f"(?:mestc?|oxford){grade[-1]}|{grade[-1]}score" for grade in GRADES},
}
LABS = {
    "patient_id": _PATIENT,
    "date": "(?:lab|sample|test|visit|collection)?date",
    **{
        unit: f"(?:time(?:in)?|study|followup)?{unit}?(?:(?:since|from|after|post)(?:biopsy|bx))?"
        for unit in DAYS
    },
    "creatinine": _CREATININE,
    "egfr": f"{_EGFR}|gfr",
}


def read_with_roles(
    source: Source, spellings: Mapping[str, str], named: Mapping[str, str]
) -> tuple[Sheet, dict[str, str]]:
    """The sheet, and the header of each role that it has. A role `named` "" has none."""
    ids = [named["patient_id"]] if named.get("patient_id") else HEADERS["patient_id"]
    try:
        sheet = read_sheet(source, ids)
    except BadInputError as error:
        if "no column headed" not in str(error):
            raise
        raise BadInputError(
            f"{error} Rename it, or name it in [clinical] in study.toml."
        ) from error
    if len(sheet.columns) > MAX_COLUMNS:
        raise BadInputError(f"{sheet.name} is over the limit of {MAX_COLUMNS} columns.")
    roles = {"patient_id": sheet.find(ids) or ""}
    for role, typed in named.items():
        if typed:
            roles[role] = sheet.find([typed]) or ""
            if not roles[role]:
                raise BadInputError(f"{sheet.name} has no column {typed}, which study.toml names.")
    keys = {header: _key(header) for header in sheet.columns}
    if set("mest") <= set(keys.values()):
        spellings = {**spellings, **{grade: f"{grade[-1]}" for grade in GRADES}}
    for role, spelling in spellings.items():
        pattern = re.compile(f"(?:{spelling})(?:{'|'.join(UNITS.get(role, ()))})?")
        free = [h for h, key in keys.items() if pattern.fullmatch(key) and h not in roles.values()]
        if free and role not in named and role not in roles:
            roles[role] = next((h for h in free if variable_name(h) == role), free[0])
    return sheet, roles


def unit_factor(role: str, header: str) -> float | None:
    """The factor to the role's own unit, if the header states a unit."""
    units = UNITS.get(role, {})
    stated = [unit for unit in units if _key(header).endswith(unit)]
    # "mg/g" ends in both mgg and gg.
    return units[max(stated, key=len)] if stated else None


def _key(header: str) -> str:
    return variable_name(header).replace("_", "")
