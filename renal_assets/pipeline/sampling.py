"""Which tiles or glomeruli a model is fitted on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from renal_assets.clustering.words import balanced_sample
from renal_assets.pipeline.state import SlideState

Rows = NDArray[np.intp]
Sample = list[tuple[SlideState, Rows]]


def sample_rows(
    slides: Sequence[SlideState], eligible: Sequence[Rows], limit: int, seed: int
) -> Sample:
    """A seeded choice among each slide's `eligible` rows, balanced across patients."""
    patients: dict[object, Sample] = {}
    for slide, rows in zip(slides, eligible, strict=True):
        if len(rows):
            patients.setdefault(_owner(slide), []).append((slide, rows))
    if not patients:
        return []
    sizes = [sum(len(rows) for _, rows in owned) for owned in patients.values()]
    sample = []
    for owned, picked in zip(patients.values(), balanced_sample(sizes, limit, seed), strict=True):
        start = 0
        for slide, rows in owned:
            sample.append(
                (slide, rows[picked[(picked >= start) & (picked < start + len(rows))] - start])
            )
            start += len(rows)
    return [(slide, rows) for slide, rows in sample if len(rows)]


def patient_numbers(sample: Sample) -> Rows:
    """For each row of the sample, a number that stands for its patient."""
    numbers: dict[object, int] = {}
    owners = [numbers.setdefault(_owner(slide), len(numbers)) for slide, _ in sample]
    return np.repeat(owners, [len(rows) for _, rows in sample])


def _owner(slide: SlideState) -> object:
    return slide.entry.details.patient_id or (slide.slide_id,)
