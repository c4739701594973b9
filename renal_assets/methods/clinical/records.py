"""The clinical tables, as an asset."""

import functools
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from renal_assets.methods.clinical.inputs import biopsies_with_slides
from renal_assets.methods.clinical.outputs import CLINICAL, NOTES, VARIABLES, ClinicalSummary
from renal_assets.results.store import Receipt
from renal_assets.results.tables import SqlType
from renal_assets.steps.state import StudyState
from renal_assets.study.clinical.load import load_clinical
from renal_assets.study.clinical.records import ClinicalData, Column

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
        "source": column.source,
    }


def _sql_type(column: Column) -> SqlType:
    if column.levels and all(
        level.isdigit() and str(int(level))[:9] == level for level in column.levels
    ):
        return "INTEGER"
    return (
        "DOUBLE" if column.kind == "continuous" else "DATE" if column.kind == "date" else "VARCHAR"
    )


def load_tables(state: StudyState, folder: Path) -> Receipt:
    data = _load(state)
    summary = _summary(data)
    table = CLINICAL.extended(
        {n: (_sql_type(c), f"From {c.source}.") for n, c in data.columns.items()}
    )
    table.write_rows(
        folder,
        [r.values | {key: getattr(r, key) for key in CLINICAL.columns} for r in data.records],
    )
    VARIABLES.write_rows(folder, summary.variables)
    notes = [{"severity": "problem", "message": message} for message in data.problems]
    NOTES.write_rows(folder, notes + [{"severity": "notice", "message": m} for m in data.notices])
    (folder / _RECORDS).write_bytes(_adapter().dump_json(data))
    return summary.receipt()
