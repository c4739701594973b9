"""Read a study's clinical tables. A fault in them is recorded, never raised."""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from renal_assets.errors import BadInputError
from renal_assets.study.clinical.derived import DerivedColumns
from renal_assets.study.clinical.labs import Labs, read_labs
from renal_assets.study.clinical.matching import Biopsies, match_records
from renal_assets.study.clinical.records import ClinicalData, Column, Record, find_column
from renal_assets.study.clinical.table import read_clinical_table
from renal_assets.study.identifiers import IdMatcher
from renal_assets.study.settings import Settings
from renal_assets.study.sheets import find_sheet
from renal_assets.study.table_files import Source


def load_clinical(root: Path, settings: Settings, slides: Mapping[str, Biopsies]) -> ClinicalData:
    """A record for each biopsy in clinical.csv or labs.csv. `slides` is by patient."""
    return read_clinical(functools.partial(find_sheet, root), settings, slides)


def read_clinical(
    find: Callable[[str], Source | None], settings: Settings, slides: Mapping[str, Biopsies]
) -> ClinicalData:
    """`find` gives the table that is called clinical, or labs."""
    data, labs, labs_error = ClinicalData(), None, None
    try:
        if path := find("clinical"):
            read_clinical_table(path, settings, data)
    except (BadInputError, PermissionError) as error:
        left_out = dict.fromkeys(slides, "The clinical table cannot be read.")
        return ClinicalData(problems=[str(error)], left_out=left_out)
    try:
        if path := find("labs"):
            labs = read_labs(path, settings, data)
            _match_labs(labs, data, slides)
    except (BadInputError, PermissionError) as error:
        labs_error = str(error)
        data.problems.append(labs_error)
    match_records(data, slides, settings.clinical.index_biopsy)
    data.columns.setdefault("biopsy_date", Column("biopsy_date", "date", "slides.csv"))
    DerivedColumns(data, labs, labs_error, settings).add_all()
    data.problems += _undeclared(settings, data)
    data.problems = list(dict.fromkeys(data.problems))
    return data


def _undeclared(settings: Settings, data: ClinicalData) -> list[str]:
    statistics, prediction = settings.statistics, settings.prediction
    named = [*statistics.covariates, *(prediction.predictors or ())]
    named += [*statistics.subgroups, *(statistics.log or ()), *(prediction.pathology or ())]
    named += prediction.risk_scores
    named += [test.variable for test in statistics.primary]
    named += [name for outcome in statistics.survival for name in (outcome.time, outcome.event)]
    named += [name for o in prediction.outcomes for name in (o.variable, *(o.predictors or ()))]
    return [no_such_variable(name) for name in named if find_column(data.columns, name) is None]


def no_such_variable(name: str) -> str:
    return f"study.toml names {name}, which is no variable. `renal status` lists them."


def _match_labs(labs: Labs, data: ClinicalData, slides: Mapping[str, Biopsies]) -> None:
    """Spell each patient as the other tables do, and give a record to one that has none."""
    with_slides = IdMatcher(slides)
    listed = {with_slides.match(r.patient_id) or r.patient_id for r in data.records}
    with_rows = IdMatcher(listed)
    rows: dict[str, list[Record]] = defaultdict(list)
    for typed, own in labs.rows.items():
        rows[with_slides.match(typed) or with_rows.match(typed) or typed] += own
    labs.rows, strangers = rows, []
    for patient in (patient for patient in rows if patient not in listed):
        if patient in slides:
            data.records.append(Record(patient))
        else:
            strangers.append(rows[patient][0].where)
    if strangers:
        others = f" So are {len(strangers) - 1} more." * (len(strangers) > 1)
        data.notices.append(
            f"{strangers[0]}: this patient is in no other table, and is left out.{others}"
        )
