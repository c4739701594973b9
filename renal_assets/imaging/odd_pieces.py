"""Notice a piece of kidney that does not look cut from the same biopsy, such as a control."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from renal_assets.imaging.readers import Pixels

_MIN_CORTEX_MM2 = 0.5
_NEEDLE_UM, _WEDGE_UM = 1300, 1800
_MAX_SCAR_GAP, _MAX_DENSITY_RATIO, _MAX_HUE_DEGREES = 0.6, 1.6, 7


def widest_difference(
    pieces: NDArray[np.int32],
    cortex: NDArray[np.bool_],
    scarred: NDArray[np.bool_],
    balanced: Pixels,
    mpp: float,
) -> tuple[float, float, str] | None:
    """How the pieces with cortex differ most, for its limit: the value, the limit, and in what.

    The masks have pixels of `mpp`. `balanced` is a picture of the same area, with white glass.
    """
    areas = np.bincount(pieces[cortex], minlength=1) * (mpp / 1000) ** 2
    large = 1 + np.flatnonzero(areas[1:] >= _MIN_CORTEX_MM2)
    if len(large) < 2:
        return None
    picture, windows = cv2.resize(balanced, pieces.shape[::-1]), ndimage.find_objects(pieces)
    widths, scars, colours = [], [], []
    for piece in large:
        window = windows[piece - 1]
        inside = pieces[window] == piece
        own = inside & cortex[window]
        depth = cv2.distanceTransform(np.pad(inside, 1).astype(np.uint8), cv2.DIST_L2, 3)
        widths.append(2 * depth.max() * mpp)
        scars.append(scarred[window][own].mean())
        colours.append(-np.log((np.median(picture[window][own], axis=0) + 1) / 257))
    densities = np.linalg.norm(colours, axis=1)
    hues = np.array(colours) / densities[:, None]
    wedge = max(_WEDGE_UM, 2 * min(widths)) if min(widths) < _NEEDLE_UM else np.inf
    differences = [
        (max(widths), wedge, "The width of a wedge beside a needle core, in µm."),
        (np.ptp(scars), _MAX_SCAR_GAP, "The gap between their scarred shares."),
        (densities.max() / densities.min(), _MAX_DENSITY_RATIO, "The ratio of their densities."),
        (np.degrees(np.arccos(min((hues @ hues.T).min(), 1))), _MAX_HUE_DEGREES, "Degrees of hue."),
    ]
    value, limit, what = max(differences, key=lambda one: one[0] / one[1])
    return float(value), float(limit), what
