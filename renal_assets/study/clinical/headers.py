"""Which column is which."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from renal_assets.errors import BadInputError
from renal_assets.study.analysis_settings import DAYS
from renal_assets.study.clinical.records import variable_name
from renal_assets.study.clinical.units import UNITS, letters, unit_in
from renal_assets.study.conventions import Conventions
from renal_assets.study.sheets import Sheet, read_sheet
from renal_assets.study.slide_list import HEADERS
from renal_assets.study.table_files import Source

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
_CREATININE = _BASELINE.format(
    "(?:serum|plasma|blood|s|p)?(?:creatinine?|creat|crea|cre)(?:serum|plasma|blood|ser|serpl|level)?|s?cr|serumcr|kreatinin"
)
_PER_GRAM = UNITS["upcr"]
PATIENT_HEADERS = (*HEADERS["patient_id"], "record_id")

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
    "egfr": f"{_EGFR}|gfr|estimatedgfr",
    "test": "(?:lab)?(?:test|analyte|component|parameter|assay|item)(?:name|code)?|labname",
    "result": "(?:lab|test|result|numeric)?(?:result|value)(?:num)?",
    "unit": "(?:lab|test|result|value)?(?:units?|uom)",
    "specimen": "(?:specimen|fluid|material)(?:type|source)?|sampletype",
}


@dataclass(frozen=True)
class Roles:
    """The header of each role that a sheet has. `doubts` are the questions on some of them."""

    headers: dict[str, str]
    doubts: dict[str, str]


def read_with_roles(
    source: Source, spellings: Mapping[str, str], named: Mapping[str, str], conventions: Conventions
) -> tuple[Sheet, Roles]:
    """A role that is `named` "" has no column."""
    ids = [named["patient_id"]] if named.get("patient_id") else PATIENT_HEADERS
    setting = "lab_columns" if spellings is LABS else "columns"
    try:
        sheet = read_sheet(source, ids, conventions)
    except BadInputError as error:
        if "no column headed" not in str(error):
            raise
        fix = f'Rename it, or set {setting}.patient_id = "HEADER" under [clinical] in study.toml.'
        raise BadInputError(f"{error} {fix}") from error
    if len(sheet.columns) > MAX_COLUMNS:
        raise BadInputError(f"{sheet.name} is over the limit of {MAX_COLUMNS} columns.")
    roles, doubts = {"patient_id": sheet.find(ids) or ""}, {}
    for role, typed in named.items():
        if typed:
            roles[role] = sheet.find([typed]) or ""
            if not roles[role]:
                raise BadInputError(f"{sheet.name} has no column {typed}, which study.toml names.")
    keys = set(map(letters, sheet.columns))
    if spellings is CLINICAL:
        spellings = {**spellings, **{grade: grade[-1] for grade in GRADES if set("mest") <= keys}}
        spellings["race"] = "race" if "race" in keys else "(?:race)?ethnicity|ethnicgroup"
    for role, spelling in spellings.items():
        free = [h for h in sheet.columns if is_spelt(h, role, spelling) and h not in roles.values()]
        if free and role not in named and role not in roles:
            roles[role] = next((h for h in free if variable_name(h) == role), free[0])
            if len({tuple(sheet.columns[h]) for h in free if any(sheet.columns[h])}) > 1:
                doubts[role] = (
                    f"The columns {' and '.join(free)} could each be the {role}. Say which under "
                    f'[clinical] in study.toml, as in {setting}.{role} = "{free[0]}".'
                )
    for role in {"patient_id", "biopsy_id"} & roles.keys():
        sheet.require_whole_ids(roles[role])
    return sheet, Roles(roles, doubts)


def is_spelt(text: str, role: str, spelling: str) -> bool:
    """With a unit of that role, or with any other in brackets."""
    unit = unit_in(text, role) if role in UNITS else None
    return bool(re.fullmatch(f"(?:{spelling})(?:{re.escape(unit or '')})?", letters(text)))
