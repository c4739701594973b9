"""The clinical tables, as an asset."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from renal_assets.methods.clinical.inputs import biopsies_with_slides
from renal_assets.methods.clinical.outputs import (
    CLINICAL,
    EGFR_VALUES,
    NOTES,
    VARIABLES,
    ClinicalSummary,
    sql_type,
)
from renal_assets.results.history import History
from renal_assets.results.store import Receipt
from renal_assets.steps.state import StudyState
from renal_assets.study.clinical.load import load_clinical
from renal_assets.study.clinical.records import ClinicalData, Column

if TYPE_CHECKING:
    import pyarrow as pa

_RECORDS = "records.json"


def published_clinical(state: StudyState) -> ClinicalData:
    """Dates are ISO text in it."""
    return _adapter().validate_json((state.result("clinical_data") / _RECORDS).read_bytes())


def clinical_summary(state: StudyState) -> ClinicalSummary:
    """As of today's files."""
    return ClinicalSummary.if_any(state) or _summary(_load(state))


@functools.cache
def _adapter() -> TypeAdapter[ClinicalData]:
    return TypeAdapter(ClinicalData)


def _load(state: StudyState) -> ClinicalData:
    return load_clinical(state.study.root, state.study.settings, biopsies_with_slides(state))


def _summary(data: ClinicalData) -> ClinicalSummary:
    with_slides = {record.patient_id for record in data.records if record.has_slides}
    patients = {record.patient_id for record in data.records}
    return ClinicalSummary(
        n_patients=len(patients),
        n_problems=len(data.problems),
        problems=data.problems,
        notices=data.notices,
        variables=[_variable_row(data, column) for column in data.columns.values()],
        without_slides=sorted(patients - with_slides - data.left_out.keys()),
        left_out=dict(sorted(data.left_out.items())),
    )


def _variable_row(data: ClinicalData, column: Column) -> dict[str, Any]:
    return {
        "variable": column.name,
        "kind": column.kind,
        "levels": " | ".join(column.levels) or None,
        "n": sum(record.values.get(column.name) is not None for record in data.records),
        "n_held": sum(column.name in record.holds for record in data.records),
        "unit": column.unit,
        "source": column.source,
    }


def clinical_tables(data: ClinicalData) -> dict[str, "pa.Table"]:
    columns = {name: (sql_type(own), f"From {own.source}.") for name, own in data.columns.items()}
    rows = [r.values | {key: getattr(r, key) for key in CLINICAL.columns} for r in data.records]
    values = [
        {"patient_id": record.patient_id, "biopsy_id": record.biopsy_id, "day": day, "egfr": egfr}
        for record in data.records
        for day, egfr in record.course
    ]
    notes = [{"severity": "problem", "message": message} for message in data.problems]
    notes += [{"severity": "notice", "message": message} for message in data.notices]
    return {
        CLINICAL.name: CLINICAL.extended(columns).of_rows(rows),
        EGFR_VALUES.name: EGFR_VALUES.of_rows(values),
        VARIABLES.name: VARIABLES.of_rows(_summary(data).variables),
        NOTES.name: NOTES.of_rows(notes),
    }


def load_tables(state: StudyState, folder: Path) -> Receipt:
    data = _load(state)
    summary, tables = _summary(data), clinical_tables(data)
    for table in (CLINICAL, EGFR_VALUES, VARIABLES, NOTES):
        table.save(folder, tables[table.name])
    (folder / _RECORDS).write_bytes(_adapter().dump_json(data))
    loaded = [row["variable"] for row in summary.variables if row["n"] + row["n_held"]]
    History(state.study.root).note_loaded(loaded)
    return summary.receipt()
