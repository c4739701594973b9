"""The statistics alone, on anyone's features."""

from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from renal_assets.errors import BadInputError
from renal_assets.methods.clinical.associations import associate
from renal_assets.methods.clinical.enrolment import Biopsies, by_biopsy, enrol
from renal_assets.methods.clinical.predictions import predict
from renal_assets.methods.clinical.records import clinical_tables
from renal_assets.study.clinical.load import read_clinical
from renal_assets.study.settings import validated
from renal_assets.study.stains import UNSPECIFIED, stain_name
from renal_assets.study.table_files import Source, Text

Given: TypeAlias = pd.DataFrame | Path | str
_KEYS = ["patient_id", "biopsy_id", "stain"]


def analyse(
    scores: pd.DataFrame,
    clinical: Given | None,
    labs: Given | None = None,
    settings: dict[str, Any] | None = None,
) -> dict[str, pd.DataFrame]:
    """The tables that a study with these scores would have, by name.

    Args:
        scores: A row per patient, with `patient_id` and a numeric column per feature. With a
            column `stain`, a row per patient and stain.
        clinical: A frame or a file, as clinical.csv.
        labs: The same for labs.csv.
        settings: study.toml, as a dictionary.

    Raises:
        BadInputError: The scores or a whole table cannot be read. A doubtful cell only holds up
            what needs it, and is in the table clinical_notes.
        StudyError: A setting is wrong.
    """
    chosen, rows = validated(settings or {}, "settings"), by_biopsy(_score_rows(scores))
    slides: dict[str, dict[str, None]] = {}
    for patient, biopsy, _ in rows:
        slides.setdefault(patient, {})[biopsy] = None
    sources = {"clinical": _source("clinical", clinical), "labs": _source("labs", labs)}
    data = read_clinical(sources.get, chosen, slides)
    if data.problems and not data.records:
        raise BadInputError(data.problems[0])
    cohort, tables = enrol(data, Biopsies(rows, dict.fromkeys(rows, ())), chosen)
    if not cohort.stains:
        raise BadInputError(f"No patient can be analysed. {next(iter(data.left_out.values()), '')}")
    tables |= clinical_tables(data) | associate(cohort, chosen) | predict(cohort, chosen, {})
    return {name: table.to_pandas() for name, table in tables.items()}


def _source(name: str, given: Given | None) -> Source | None:
    if isinstance(given, pd.DataFrame):
        return Text(name, given.to_csv(index=any(given.index.names)))
    if given is not None and not Path(given).is_file():
        raise BadInputError(f"There is no file {given}.")
    return None if given is None else Path(given)


def _score_rows(scores: pd.DataFrame) -> list[dict[str, Any]]:
    table = scores.reset_index(drop="patient_id" not in scores.index.names).rename(columns=str)
    if "patient_id" not in table or table["patient_id"].isna().any():
        raise BadInputError("scores needs a patient_id in every row.")
    if table.columns.has_duplicates:
        raise BadInputError("scores has two columns of one name.")
    table["patient_id"] = table["patient_id"].astype(str).str.strip()
    table["biopsy_id"] = table.get("biopsy_id", table["patient_id"]).astype(str)
    table["stain"] = table["stain"].fillna("").map(stain_name) if "stain" in table else UNSPECIFIED
    if table.duplicated(["patient_id", "stain"]).any():
        raise BadInputError("scores has a patient twice. Keep the one biopsy that is to be tested.")
    features = table.set_index(_KEYS)
    if others := list(features.select_dtypes(exclude=["number", "bool"])):
        raise BadInputError(f"These columns of scores are not numbers: {', '.join(others)}.")
    if not features.size or np.isinf(features := features.astype(float)).any(axis=None):
        raise BadInputError("scores needs a column of finite numbers for each feature.")
    long = features.rename_axis(columns="feature").stack().dropna().rename("score").reset_index()
    return list(long.assign(method="scores", source=None, model_id=None).to_dict("records"))
