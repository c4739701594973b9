"""Real tissue with a known outcome, cut into tiles at 2 µm/px, for words.py."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from renal_assets.imaging import classes, sections
from renal_assets.imaging.overview import SlideMask, read_overview
from renal_assets.imaging.readers import open_slide
from renal_assets.imaging.tissue import find_tissue
from renal_assets.imaging.variation import prepared_otherwise
from renal_assets.study.annotations.outlines import read_outlines

MPP = 2.0
LABELS = Path(__file__).parents[1] / "training" / "labels"
GRADES = ["none", "minimal", "mild", "moderate", "severe"]
SHARES, VIRTUAL_TILES = (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1), 60


@dataclass(frozen=True)
class Biopsy:
    """Each is normalized as a slide of its own."""

    patient: str
    outcome: float
    tiles: np.ndarray
    glass: tuple[float, float, float]


class Cut:
    def __init__(self, path: Path, stated_mpp: float | None, size: int, mpp: float = MPP) -> None:
        self.reader, self.size, self.mpp = open_slide(path, stated_mpp), size, mpp
        self.overview, self.overview_mpp = read_overview(self.reader)
        found = find_tissue(self.overview, self.overview_mpp)
        self.mask, self.glass = SlideMask(found.labels, self.reader.bounds), found.glass
        self.grid = self.mask.grid(*self.reader.extent(size, mpp), 0.5)

    def biopsy(self, patient: str, outcome: float, rows: object = slice(None)) -> Biopsy:
        tiles = [
            self.reader.read(x, y, self.size, self.mpp) for x, y in self.grid.corners[rows].tolist()
        ]
        return Biopsy(patient, outcome, np.array(tiles), self.glass)


def he_regions(data: Path, size: int) -> list[Biopsy]:
    """The experts' share of sclerosed glomeruli."""
    root, found = data / "he-regions", []
    for row in pd.read_csv(root / "slides.csv").itertuples():
        drawn = read_outlines(root / "annotations" / f"{row.slide_id}.geojson", {}).shapes
        sound, sclerosed = (len(drawn.get(name, ())) for name in classes.GLOMERULI)
        cut = Cut(root / "slides" / f"{row.slide_id}.jpg", row.mpp, size)
        found.append(cut.biopsy(row.patient_id, sclerosed / (sound + sclerosed)))
    return found


def trichrome_regions(data: Path, size: int) -> list[Biopsy]:
    """Physicians' share of fibrosis. The scale is unknown, and is taken as 2 µm/px."""
    root = data / "trichrome-regions"
    rows = pd.read_csv(root / "labels.csv").itertuples()
    cuts = ((row, Cut(root / f"{row.region}.jpg", MPP, size)) for row in rows)
    return [cut.biopsy(row.biopsy, row.fibrosis_pct / 100) for row, cut in cuts if len(cut.grid)]


def four_stains(data: Path, size: int) -> dict[str, list[Biopsy]]:
    """By stain, three pathologists' mean grade of fibrosis and atrophy."""
    root, found = data / "four-stains", {}
    grades = pd.read_csv(root / "clinical.csv", index_col="patient_id").filter(like="ifta")
    means = grades.map(GRADES.index).mean(axis=1)
    for row in pd.read_csv(root / "slides.csv").itertuples():
        cut = Cut(next(root.glob(f"slides/{row.slide_id}.*")), row.mpp, size)
        found.setdefault(row.stain, []).append(cut.biopsy(row.patient_id, means[row.patient_id]))
    return found


def virtual_biopsies(data: Path, size: int) -> list[Biopsy]:
    """Known shares of the tiles that are model-labelled as scarred and as preserved cortex."""
    random, found = np.random.default_rng(0), []
    for name in ("scarred-1", "EAS1-HE3", "tumour"):
        cut = Cut(data / "atlas" / "slides" / f"{name}.tif", None, size)
        drawn = read_outlines(LABELS / f"{name}.geojson", {})
        scarred, preserved = (
            np.flatnonzero(cut.grid.mostly_inside(drawn.area(kind)))
            for kind in (classes.SCARRED, classes.PRESERVED)
        )
        for share in SHARES * 2:
            count = round(share * VIRTUAL_TILES)
            rows = [
                *random.choice(scarred, count),
                *random.choice(preserved, VIRTUAL_TILES - count),
            ]
            found.append(cut.biopsy(name, share, rows))
    return found


def serial_sections(data: Path, size: int) -> list[Biopsy]:
    """Two sections of one needle core, and then two of another."""
    found = []
    for name in ("EAS3-HE1", "EAS3-HE2"):
        cut = Cut(data / "atlas" / "slides" / f"{name}.tif", None, size)
        pieces, _ = sections.pieces_of(cut.mask)
        looks = sections.looks_of(cut.overview, pieces, cut.overview_mpp)
        matched = sections.Sections.find(pieces, looks)
        centres = cut.grid.corners + cut.grid.width / 2
        numbers = matched.numbers()[matched.pieces_at(centres, cut.mask)]
        found += [cut.biopsy(name, 0, numbers == number) for number in (1, 2)]
    return found


def restained(biopsy: Biopsy, strength: float) -> Biopsy:
    glass = np.array(biopsy.glass)
    levels = glass * (np.arange(256)[:, None, None] / glass) ** strength
    table = levels.round().clip(0, 255).astype(np.uint8)
    return replace(biopsy, tiles=np.array([cv2.LUT(tile, table) for tile in biopsy.tiles]))


def from_another_lab(biopsy: Biopsy, lab: int) -> Biopsy:
    """Other dyes, shrinkage, focus and compression, of a lab that no fit is shown."""
    glass = np.full_like(biopsy.tiles[0], biopsy.glass)
    *tiles, glass = (prepared_otherwise(tile, 10_000 + lab) for tile in (*biopsy.tiles, glass))
    return replace(biopsy, tiles=np.array(tiles), glass=tuple(np.median(glass, axis=(0, 1))))
