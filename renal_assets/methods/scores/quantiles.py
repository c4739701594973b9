"""The scores of the cohort that an imported model came from."""

from typing import Any

import numpy as np

from renal_assets.methods.common.cluster_names import names_in_use
from renal_assets.results.models import Model, ModelShelf
from renal_assets.steps.declarations import REFERENCE_COHORT
from renal_assets.steps.state import StudyState

Row = dict[str, Any]
PERCENTILES = np.arange(2.5, 100, 5)


def imported_reference(state: StudyState, stain: str) -> Model | None:
    model_id = state.sets.of(stain).pinned.get(REFERENCE_COHORT)
    return ModelShelf(state.study.root).load(REFERENCE_COHORT, model_id) if model_id else None


def on_its_scale(state: StudyState, stain: str, reference: Model) -> bool:
    """Leaving out another word as an artefact changes every other word's share."""
    return bool(reference.facts["artefacts"] == artefacts_of(state, stain))


def quantile_rows(state: StudyState) -> list[Row]:
    return [
        {"stain": stain, "method": method, "feature": feature, "n": n, "percentile": p, "value": v}
        for stain in state.stains
        if (reference := imported_reference(state, stain)) and on_its_scale(state, stain, reference)
        for method, feature, n, values in reference.facts["quantiles"]
        for p, v in zip(PERCENTILES.tolist(), values, strict=True)
    ]


def artefacts_of(state: StudyState, stain: str) -> list[str]:
    names = names_in_use(state, stain).values()
    return sorted(feature for own in names for feature, name in own.items() if name.artefact)
