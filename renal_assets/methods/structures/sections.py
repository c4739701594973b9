"""Which pieces of tissue show the same core, across a biopsy's slides of one stain."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from renal_assets.imaging.section_matching import DOUBTFUL, SERIAL
from renal_assets.imaging.sections import (
    cores_of,
    evidence_across,
    load_looks,
    standing_for_cores,
)
from renal_assets.methods.slides.outputs import LOOKS, Scan
from renal_assets.methods.slides.scan import sections_of
from renal_assets.methods.structures.outputs import (
    GLOMERULI,
    PIECES,
    biopsies_with_cortex,
    biopsy_inputs,
)
from renal_assets.results.bundles import bundled
from renal_assets.results.files import write_atomically
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.store import Receipt
from renal_assets.steps.state import SlideState, StudyState

Row = dict[str, Any]


def pieces_of_biopsy(slides: Sequence[SlideState]) -> list[Row]:
    """Rows of the table, for slides of one biopsy and stain. Their names settle no tie."""
    slides = sorted(slides, key=lambda slide: slide.fingerprints["slide_scan"])
    rows: list[Row] = []
    within = []
    for slide in slides:
        sections = sections_of(slide)
        areas = np.bincount(sections.pieces.ravel(), minlength=1)[1:]
        on = GLOMERULI.read(slide.result("structures"))["piece"].to_numpy()
        counts = np.bincount(on, minlength=len(areas) + 1)[1:]
        mm2 = areas * Scan.of(slide).tissue_mm2 / areas.sum()
        rows += [
            {"slide_id": slide.slide_id, "piece": piece, "tissue_mm2": area, "n_glomeruli": count}
            for piece, (area, count) in enumerate(zip(mm2, counts.tolist(), strict=True), start=1)
        ]
        within.append(np.asarray(sections.evidence)[1:, 1:])
    evidence = _evidence(slides, within) if len(slides) > 1 else within[0]
    sizes = (np.array([row[key] for row in rows]) for key in ("tissue_mm2", "n_glomeruli"))
    cores, counted = cores_of(evidence >= SERIAL), standing_for_cores(evidence >= SERIAL, *sizes)
    best = np.where(np.isfinite(evidence), evidence, 0).max(axis=1)
    for index, row in enumerate(rows):
        row |= {"core": cores[index], "counted": bool(counted[index])}
        row["doubtful"] = bool(DOUBTFUL[0] <= best[index] <= DOUBTFUL[1])
    rows.sort(key=lambda row: (row["slide_id"], row["piece"]))
    by_core: dict[int, list[Row]] = {}
    for row in rows:
        by_core.setdefault(row["core"], []).append(row)
    for core, own in enumerate(by_core.values(), start=1):
        for section, row in enumerate(own, start=1):
            row |= {"core": core, "section": section}
    return rows


def _matches_file(slides: Sequence[SlideState]) -> Path:
    scans = sorted(slide.fingerprints["slide_scan"] for slide in slides)
    return slides[0].store.root / "bundles" / "matches" / f"{fingerprint(scans)}.npz"


def _evidence(slides: Sequence[SlideState], within: list[NDArray[Any]]) -> NDArray[np.float64]:
    """Matching takes seconds, so it is kept until the biopsy's slides change."""
    path = _matches_file(slides)
    with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as stored:
        return np.asarray(stored["evidence"])
    evidence = evidence_across(within, [load_looks(s.result("slide_scan") / LOOKS) for s in slides])
    np.savez_compressed(packed := io.BytesIO(), evidence=evidence)
    write_atomically(path, packed.getvalue())
    return evidence


def match_sections(state: StudyState, folder: Path) -> Receipt:
    biopsies = biopsies_with_cortex(state)

    def rows(keys: list[tuple[str, ...]]) -> pa.Table:
        return PIECES.of_rows([row for key in keys for row in pieces_of_biopsy(biopsies[key])])

    pieces = pa.concat_tables(bundled(state.store, PIECES.name, dict(biopsy_inputs(state)), rows))
    PIECES.save(folder, pieces.sort_by([("slide_id", "ascending"), ("piece", "ascending")]))
    in_use = set(map(_matches_file, biopsies.values()))
    for stale in set(state.store.root.glob("bundles/matches/*")) - in_use:
        stale.unlink()
    return Receipt(facts={"n_pieces": len(pieces)})
