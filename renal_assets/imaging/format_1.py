"""The tissue mask and serial sections of a study that keeps its format-1 scores."""

from functools import reduce
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from renal_assets.imaging import tissue
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.readers import Pixels
from renal_assets.imaging.sections import Sections, pieces_of

_MAX_PIECES, _LANDMARKS, _MAX_AREA_RATIO = 80, 1200, 1.6
_MIN_AGREEING, _MIN_AGREEING_SHARE = 6, 0.02
_SLACK_PIXELS = 12  # sections stretch and bend on the water bath


def find_tissue(overview: Pixels, mpp: float) -> tissue.TissueMask:
    """It takes only bright, neutral areas for glass, and knows no streaks or shadows."""
    tissue.require_brightfield(overview)
    roughness = tissue.roughness_of(cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY))
    pixels, even = overview[::3, ::3], roughness[::3, ::3] <= tissue.MAX_SMOOTH_RESIDUE
    darkest, lightest = (reduce(pick, cv2.split(pixels)) for pick in (np.minimum, np.maximum))
    clear = (darkest > 150) & (lightest - darkest < 30)
    glass = tissue.colour_beside_specimen(pixels, clear & even, ~even, clear)
    shade = tissue.absorbance(cv2.blur(overview, (3, 3)), glass)
    smooth = tissue.is_smooth(roughness, shade)
    stained, ink = tissue.stained_and_inked(overview, glass, shade, smooth, mpp)
    solid = tissue.without_specks(tissue.with_lumens(stained, mpp, open_to_border=False), mpp)
    return tissue.TissueMask(np.where(ink, np.uint8(tissue.ARTEFACT), solid), glass)


def find_sections(overview: Pixels, mask: SlideMask) -> Sections:
    """Two pieces are of one core if a turn, shift or flip lays many landmarks on each other."""
    pieces, count = pieces_of(mask)
    areas, windows = np.bincount(pieces.ravel()), ndimage.find_objects(pieces)
    grey, same = cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY), np.eye(count + 1, dtype=bool)
    largest = (1 + np.argsort(-areas[1:], kind="stable")[:_MAX_PIECES]).tolist()
    known: dict[tuple[int, int], Any] = {}

    def landmarks(piece: int, flip: int) -> Any:
        if (piece, flip) not in known:
            window = windows[piece - 1]
            known[piece, flip] = _landmarks(grey[window][::flip], (pieces[window] == piece)[::flip])
        return known[piece, flip]

    for place, first in enumerate(largest):
        for second in largest[place + 1 :]:
            if areas[first] <= _MAX_AREA_RATIO * areas[second]:
                same[first, second] = any(
                    _agree(landmarks(first, 1), landmarks(second, flip)) for flip in (1, -1)
                )
    return Sections(pieces, connected_components(same, directed=False)[1])


def _landmarks(grey: NDArray[Any], inside: NDArray[np.bool_]) -> tuple[Any, Any]:
    """Away from the edge, where any two needle cores look alike."""
    interior = cv2.erode(inside.astype(np.uint8), np.ones((7, 7), np.uint8), borderValue=[0])
    finder = cv2.SIFT.create(_LANDMARKS, contrastThreshold=0.01)
    points, looks = finder.detectAndCompute(np.ascontiguousarray(grey), interior)
    return np.array([point.pt for point in points], np.float32), looks


def _agree(first: tuple[Any, Any], second: tuple[Any, Any]) -> bool:
    fewest = min(len(first[0]), len(second[0]))
    needed = max(_MIN_AGREEING, _MIN_AGREEING_SHARE * fewest)
    if fewest < needed:
        return False
    candidates = cv2.BFMatcher().knnMatch(first[1], second[1], k=2)
    pairs = [best for best, other in candidates if best.distance < 0.8 * other.distance]
    if len(pairs) < needed:
        return False
    here, there = first[0][[p.queryIdx for p in pairs]], second[0][[p.trainIdx for p in pairs]]
    matrix, agreeing = cv2.estimateAffinePartial2D(here, there, ransacReprojThreshold=_SLACK_PIXELS)
    if matrix is None or not 0.85 < np.hypot(*matrix[0, :2]) < 1.18:
        return False
    return bool(len(np.unique(there[agreeing[:, 0] > 0].round(), axis=0)) >= needed)
