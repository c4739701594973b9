"""A glomerulus's picture: its trimming, its 16 views and its 16 patches."""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from renal_assets.imaging.readers import Pixels

PATCH, PATCHES_ACROSS = 96, 4
CROP = PATCH * PATCHES_ACROSS
TURNS, VIEWS = 8, 16
_WHITE, _BACKDROP = 225, (200, 160, 200)


def resized(image: Pixels, side: int) -> Pixels:
    method = cv2.INTER_AREA if min(image.shape[:2]) >= side else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(image, (side, side), interpolation=method), np.uint8)


def white_share(images: Pixels) -> NDArray[np.float64]:
    """For (..., height, width, 3) images whose glass is white, the share that is glass."""
    return np.asarray(_is_white(images).mean(axis=(-2, -1)))


def trimmed(image: Pixels) -> Pixels:
    """Without the rows and columns at its edges that are white but for specks."""
    stained = ~_is_white(image)
    rows, columns = (np.flatnonzero(stained.mean(axis=axis) > 0.02) for axis in (1, 0))
    if not len(rows) or not len(columns):
        return image
    return image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def glass_of(pixels: Pixels) -> tuple[float, float, float]:
    """The glass's colour where only tissue is in view: that of its clearest spaces."""
    red, green, blue = np.percentile(pixels.reshape(-1, 3), 99.5, axis=0).clip(210).tolist()
    return red, green, blue


def views(crop: Pixels, side: int, which: range, surroundings: bool = True) -> Pixels:
    """(len(which), side, side, 3). Views 0 to 7 are its turns and flips; 8 to 15 its centre's."""
    inner = slice(len(crop) // 10, -(len(crop) // 10))
    sources = resized(crop, side), resized(crop[inner, inner], side)
    if not surroundings:
        sources = _disc(sources[0]), _disc(sources[1])
    turned = [np.rot90(sources[view // TURNS], view) for view in which]
    return np.array([t[::-1] if view & 4 else t for t, view in zip(turned, which, strict=True)])


def patches(crop: Pixels, side: int = PATCH) -> Pixels:
    """(16, side, side, 3), in reading order."""
    grid = crop.reshape(PATCHES_ACROSS, PATCH, PATCHES_ACROSS, PATCH, 3)
    cut = grid.swapaxes(1, 2).reshape(-1, PATCH, PATCH, 3)
    return cut if side == PATCH else np.array([resized(patch, side) for patch in cut])


def _disc(image: Pixels) -> Pixels:
    """The corners faded out: their tubules say more about the slide than about the glomerulus."""
    across = np.linspace(-1, 1, len(image))
    weight = ((1.1 - np.hypot(across, across[:, None])) / 0.2).clip(0, 1).astype(np.float32)
    return np.asarray(
        cv2.blendLinear(image, np.full_like(image, _BACKDROP), weight, 1 - weight), np.uint8
    )


def _is_white(images: Pixels) -> NDArray[np.bool_]:
    return np.asarray(
        np.minimum(np.minimum(images[..., 0], images[..., 1]), images[..., 2]) >= _WHITE
    )


def all_resized(images: Iterable[Pixels], side: int) -> Pixels:
    return np.array([resized(image, side) for image in images])
