"""Which tiles or glomeruli a model is fitted on."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

from renal_assets.clustering.space import Rows, evenly
from renal_assets.clustering.words import balanced_sample
from renal_assets.steps.state import SlideState

Sample = list[tuple[SlideState, Rows]]


def sample_rows(slides: Sequence[SlideState], eligible: Sequence[Rows], limit: int) -> Sample:
    """An even choice among each slide's `eligible` rows, balanced across patients."""
    patients: dict[object, Sample] = {}
    for slide, rows in zip(slides, eligible, strict=True):
        if len(rows):
            patients.setdefault(_owner(slide), []).append((slide, rows))
    if not patients:
        return []
    sizes = [sum(len(rows) for _, rows in owned) for owned in patients.values()]
    sample = []
    for owned, picked in zip(patients.values(), balanced_sample(sizes, limit), strict=True):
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


def slide_numbers(sample: Sample) -> Rows:
    return np.repeat(np.arange(len(sample)), [len(rows) for _, rows in sample])


def thinned(sample: Sample, most: int) -> tuple[Rows, Sample]:
    """An even choice among the sample's rows: their positions in it, and they themselves."""
    ends = np.cumsum([len(rows) for _, rows in sample])
    chosen = evenly(int(ends[-1]), most)
    parts = np.split(chosen, np.searchsorted(chosen, ends[:-1]))
    return chosen, [
        (slide, rows[part - end + len(rows)])
        for (slide, rows), part, end in zip(sample, parts, ends, strict=True)
        if len(part)
    ]


def slide_information(sample: Sample, labels: Rows) -> dict[str, float]:
    """The adjusted mutual information between the rows' clusters and their slides."""
    if len(sample) < 2:
        return {}
    return {"slide_ami": round(float(adjusted_mutual_info_score(slide_numbers(sample), labels)), 4)}


def _owner(slide: SlideState) -> object:
    return slide.entry.details.patient_id or (slide.slide_id,)
