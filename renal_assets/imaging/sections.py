"""Tell which pieces of tissue on a slide are serial sections of one core."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.readers import Pixels
from renal_assets.imaging.section_matching import LOOK_MPP, SERIAL, Look, evidence
from renal_assets.imaging.tissue import TISSUE

_MAX_PIECES, _MIN_AREA_UM2 = 40, 100_000
_WHOLE_SECTION, _TRIES_PER_CORE = 0.6, 4


def pieces_of(mask: SlideMask) -> tuple[NDArray[np.int32], int]:
    """The mask's pieces of tissue, numbered from 1 in reading order, and their count."""
    pieces, count = ndimage.label(mask.labels == TISSUE, np.ones((3, 3)))
    return pieces, count


def looks_of(overview: Pixels, pieces: NDArray[np.int32], mpp: float) -> dict[int, Look]:
    """Of the pieces that are large enough to be matched, by number."""
    areas, windows, looks = np.bincount(pieces.ravel()), ndimage.find_objects(pieces), {}
    for piece in (1 + np.argsort(-areas[1:], kind="stable")[:_MAX_PIECES]).tolist():
        if areas[piece] * mpp**2 >= _MIN_AREA_UM2:
            window, factor = windows[piece - 1], mpp / LOOK_MPP
            picture, inside = (
                cv2.resize(layer, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
                for layer in (overview[window], (pieces[window] == piece) * np.uint8(255))
            )
            looks[piece] = Look(np.asarray(picture, np.uint8), inside > 127)
    return looks


def save_looks(path: Path, looks: Mapping[int, Look]) -> None:
    layers: dict[str, Any] = {
        str(piece): np.dstack([look.picture, look.inside]) for piece, look in looks.items()
    }
    np.savez(path, **layers)


def load_looks(path: Path) -> dict[int, Look]:
    with np.load(path) as stored:
        return {int(piece): Look(own[..., :3], own[..., 3] > 0) for piece, own in stored.items()}


def cores_of(serial: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Number the pieces by core, given which pairs are serial sections."""
    return np.asarray(connected_components(serial, directed=False)[1])


def evidence_across(
    within: Sequence[NDArray[np.float64]], looks: Sequence[Mapping[int, Look]]
) -> NDArray[np.float64]:
    """The evidence that each two pieces of several slides are serial, given that on each slide.

    A piece is tried against only the largest few sections of a core, so many levels stay quick.
    """
    found, starts = block_diag(*within), np.cumsum([0, *map(len, within)])
    pieces = [
        (start + piece - 1, start, look)
        for start, own in zip(starts, looks, strict=False)
        for piece, look in own.items()
    ]
    pieces.sort(key=lambda piece: -piece[2].area)
    for place, (piece, slide, look) in enumerate(pieces):
        cores, tries = cores_of(found >= SERIAL), Counter[int]()
        for other, its_slide, its_look in pieces[:place]:
            if its_slide != slide and tries[cores[other]] < _TRIES_PER_CORE:
                own = found[piece, other] = found[other, piece] = evidence(look, its_look)
                tries[cores[other]] += _TRIES_PER_CORE if own >= SERIAL else 1
    return np.asarray(found)


def standing_for_cores(
    serial: NDArray[np.bool_], areas: NDArray[Any], glomeruli: NDArray[Any]
) -> NDArray[np.bool_]:
    """Which pieces are counted: of those that show the same tissue, that with most glomeruli.

    Two fragments that each match a whole section, but not each other, can both be counted.
    """
    cores = cores_of(serial)
    is_whole = areas >= _WHOLE_SECTION * np.asarray(ndimage.maximum(areas, cores, cores))
    counted = np.zeros(len(cores), bool)
    for piece in np.lexsort((~is_whole, -glomeruli)):
        alike = (cores == cores[piece]) & (is_whole | is_whole[piece])
        counted[piece] = not (counted & (serial[piece] | alike)).any()
    return counted


@dataclass(frozen=True)
class Sections:
    """`pieces` numbers the mask's pieces of tissue from 1. The others are indexed by piece, with 0
    for the glass: `cores` says which core each is of, and `evidence` how alike each two are."""

    pieces: NDArray[np.int32]
    cores: NDArray[np.int32]
    evidence: NDArray[np.float64] | None = None

    @classmethod
    def find(cls, pieces: NDArray[np.int32], looks: Mapping[int, Look]) -> Self:
        found = np.diag(np.full(pieces.max() + 1, np.inf))
        for first, second in itertools.combinations(looks, 2):
            found[first, second] = found[second, first] = evidence(looks[first], looks[second])
        return cls(pieces, cores_of(found >= SERIAL), found)

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {k: v for k, v in vars(self).items() if v is not None}
        np.savez_compressed(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            return cls(**stored)

    def numbers(self) -> NDArray[np.int64]:
        """For each piece, which section of its core it is, from 1 in reading order."""
        return np.array([(self.cores[: i + 1] == core).sum() for i, core in enumerate(self.cores)])

    def piece_under(self, bounds: tuple[float, ...], mask: SlideMask) -> int:
        """The piece that fills most of a box of level-0 pixels, or 0."""
        corners = (np.reshape(bounds, (2, 2)) - mask.bounds[:2]) / mask.scale
        (left, top), (right, bottom) = corners.clip(0).astype(int)
        counts = np.bincount(self.pieces[top : bottom + 1, left : right + 1].ravel(), minlength=2)
        return int(counts[1:].argmax() + 1) if counts[1:].any() else 0

    def pieces_at(self, points: NDArray[Any], mask: SlideMask) -> NDArray[np.int32]:
        """The piece at, or else nearest to, each of (n, 2) level-0 places."""
        last = np.array(self.pieces.shape[::-1]) - 1
        places = ((points - mask.bounds[:2]) / mask.scale).astype(int).clip(0, last)
        found = self.pieces[places[:, 1], places[:, 0]]
        if found.any() and not found.all():
            nearest = KDTree(places[found > 0]).query(places[found == 0])[1]
            found[found == 0] = found[found > 0][nearest]
        return np.asarray(found)

    def counted(self, glomeruli: Sequence[int]) -> NDArray[np.bool_]:
        """For each piece, whether it stands for its core, given the piece of each glomerulus."""
        counts = np.bincount(glomeruli, minlength=len(self.cores))
        if self.evidence is None:  # format 1 kept only the cores, whose pieces are of like size
            return standing_for_cores(
                self.cores[:, None] == self.cores, np.ones(len(counts)), counts
            )
        areas = np.bincount(self.pieces.ravel(), minlength=len(counts))
        return standing_for_cores(self.evidence >= SERIAL, areas, counts)
