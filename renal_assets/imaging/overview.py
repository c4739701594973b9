"""A slide's tissue mask, tied to the slide's coordinates."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from renal_assets.errors import BadInputError, DamagedRegionError
from renal_assets.imaging.damage import damaged_share
from renal_assets.imaging.polygons import paint
from renal_assets.imaging.readers import Box, Pixels, SlideReader
from renal_assets.imaging.tissue import ARTEFACT, MASK_MPP, TISSUE

MAX_SIDE_MM = 100
PATCH_UM = 128
_READERS = 4
_MAX_OVERVIEW_PIXELS = 25_000_000


def read_overview(slide: SlideReader, damage: list[Box] | None = None) -> tuple[Pixels, float]:
    """The scanned area at 8 µm/px, or coarser if it is over 16 cm², and that pixel size."""
    width_um, height_um = slide.bounds[2] * slide.mpp[0], slide.bounds[3] * slide.mpp[1]
    if max(width_um, height_um) > MAX_SIDE_MM * 1000:
        raise BadInputError(
            f"At {slide.mpp[0]:.4g} µm/px the slide is over {MAX_SIDE_MM} mm long. "
            "Check the mpp column of slides.csv."
        )
    mpp = max(MASK_MPP, (width_um * height_um / _MAX_OVERVIEW_PIXELS) ** 0.5)
    size = max(1, round(width_um / mpp)), max(1, round(height_um / mpp))
    return slide.read_box(slide.bounds, size, damage), mpp


@dataclass(frozen=True)
class SlideMask:
    """Labels of `imaging.tissue` that cover `bounds`."""

    labels: Pixels
    bounds: Box

    def save(self, path: Path) -> None:
        np.savez_compressed(path, labels=self.labels, bounds=self.bounds)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            return cls(stored["labels"], tuple(stored["bounds"].tolist()))

    @property
    def scale(self) -> NDArray[np.float64]:
        """Level-0 pixels per mask pixel, in x and y."""
        return np.divide(self.bounds[2:], self.labels.shape[::-1], dtype=np.float64)

    @property
    def frame(self) -> shapely.Polygon:
        """The scanned area, in level-0 pixels."""
        left, top, width, height = self.bounds
        return shapely.box(left, top, left + width, top + height)

    def pixels_in(self, areas: Iterable[shapely.Geometry]) -> Pixels:
        """1 where the mask's pixel lies in any of `areas`, in level-0 pixels, and 0 elsewhere."""
        paint(inside := np.zeros_like(self.labels), areas, self.bounds[:2], self.scale, 1)
        return inside

    def tissue_in(self, area: shapely.Geometry) -> NDArray[np.bool_]:
        """Which of those pixels are tissue."""
        return np.asarray((self.pixels_in([area]) > 0) & (self.labels == TISSUE))

    def without(self, area: shapely.Geometry) -> Self:
        """The mask with `area`, in level-0 pixels, marked as an artefact."""
        labels = self.labels.copy()
        paint(labels, [area], self.bounds[:2], self.scale, ARTEFACT)
        return type(self)(labels, self.bounds)

    def grid(self, width: int, height: int, min_tissue: float) -> "TileGrid":
        """Whole, non-overlapping tiles of this level-0 size that are tissue enough and clean."""
        left, top, full_width, full_height = self.bounds
        xs = np.arange(full_width // width + 1) * width
        ys = np.arange(full_height // height + 1) * height
        tissue, artefact = (self._shares(label, xs, ys) for label in (TISSUE, ARTEFACT))
        rows, columns = np.nonzero((tissue >= min_tissue) & (artefact <= 0.05))
        corners = np.column_stack([left + xs[columns], top + ys[rows]])
        return TileGrid(corners, width, height, tissue[rows, columns], np.ones(len(rows), bool))

    def _shares(
        self, label: int, xs: NDArray[np.int64], ys: NDArray[np.int64]
    ) -> NDArray[np.float64]:
        edges_x, edges_y = (
            np.round(edges / scale).astype(int)
            for edges, scale in zip((xs, ys), self.scale, strict=True)
        )
        sums = cv2.integral((self.labels == label).astype(np.uint8))[np.ix_(edges_y, edges_x)]
        areas = np.outer(np.diff(edges_y), np.diff(edges_x))
        return np.asarray(np.diff(np.diff(sums, axis=0), axis=1) / np.maximum(areas, 1))


@dataclass(frozen=True)
class TileGrid:
    """Tiles in reading order: `corners` is (n, 2) level-0 x and y; the others are (n,)."""

    corners: NDArray[np.int64]
    width: int
    height: int
    tissue_fraction: NDArray[np.float64]
    readable: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.corners)

    def save(self, path: Path) -> None:
        size = (self.width, self.height)
        np.savez_compressed(
            path,
            corners=self.corners,
            size=size,
            tissue=self.tissue_fraction,
            readable=self.readable,
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            width, height = stored["size"].tolist()
            return cls(stored["corners"], width, height, stored["tissue"], stored["readable"])

    def cells(self) -> NDArray[np.int64]:
        """(n, 2) column and row of each tile."""
        return np.asarray(self.corners // (self.width, self.height))

    def mostly_inside(self, area: shapely.Geometry) -> NDArray[np.bool_]:
        """Which tiles lie at least half inside `area`, in level-0 pixels."""
        x, y = self.corners.T
        boxes = shapely.box(x, y, x + self.width, y + self.height)
        shapely.prepare(area)
        inside = np.asarray(shapely.contains(area, boxes))
        edge = shapely.intersects(area, boxes) & ~inside
        overlap = shapely.area(shapely.intersection(area, boxes[edge]))
        inside[edge] = overlap >= self.width * self.height / 2
        return inside


def sample_patches(slide: SlideReader, mask: SlideMask, count: int = 96) -> list[Pixels]:
    """Up to `count` squares of 128 µm, spread evenly over the tissue.

    They are read at 0.5 µm/px or the slide's best, because the contrast of a pyramid's coarser
    levels depends on the software that wrote them.
    """
    mpp = max(0.5, *slide.mpp)
    size = round(PATCH_UM / mpp)
    corners = mask.grid(*slide.extent(size, mpp), min_tissue=0.5).corners
    chosen = np.linspace(0, len(corners), min(count, len(corners)), endpoint=False).astype(int)

    def read(corner: list[int]) -> Pixels | None:
        with suppress(DamagedRegionError):
            return slide.read(corner[0], corner[1], size, mpp)
        return None

    with ThreadPoolExecutor(_READERS) as pool:
        patches = [patch for patch in pool.map(read, corners[chosen].tolist()) if patch is not None]
    if len(patches) < len(chosen) / 2:
        damaged_share(len(chosen) - len(patches), len(chosen))
    return patches


def coarsened(patches: list[Pixels], mpp: float) -> Pixels:
    """Patches of `sample_patches` as (n, size, size, 3), at `mpp` unless they are coarser."""
    size = min(round(PATCH_UM / mpp), len(patches[0]))
    return np.array([cv2.resize(p, (size, size), interpolation=cv2.INTER_AREA) for p in patches])
