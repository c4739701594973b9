"""Random changes to training images, so that a segmenter carries over to other stains and labs."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from renal_assets.imaging.macenko import DENSITY, Stains
from renal_assets.imaging.readers import Pixels

_HAEMATOXYLIN = (0.62, 0.72, 0.31)
_CYTOPLASM_DYES = (
    (0.15, 0.90, 0.40),  # eosin
    (0.25, 0.75, 0.60),  # acid fuchsin
    (0.30, 0.88, 0.36),  # Schiff's reagent
)
_MATRIX_DYES = (
    (0.30, 0.88, 0.36),  # Schiff's reagent
    (0.80, 0.55, 0.20),  # aniline blue
    (0.80, 0.55, 0.20),
    (0.76, 0.40, 0.46),  # light green
    (0.95, 1.10, 1.00),  # silver
    (0.95, 1.10, 1.00),
)
_STAINED, _MAX_GAIN = 0.08, 3.5


def restained(
    image: Pixels, matrix_shares: NDArray[Any], matrix_is_pale: bool, random: np.random.Generator
) -> Pixels:
    """The image with other dyes, strength, contrast, focus, glass and compression.

    Args:
        matrix_shares: (height, width), about how much of the tissue there is collagen.
        matrix_is_pale: Whether that holds less counterstain than cells do, as in H&E.
    """
    density = _at_strength(cv2.LUT(image, DENSITY), 0.55)
    if random.random() < 0.5:
        stains = Stains.of(_lit(density[::2, ::2], 255), (255, 255, 255))
        if stains:
            density = _in_other_dyes(density, stains, matrix_shares, matrix_is_pale, random)
    mixing = np.eye(3) + random.normal(0, 0.1, (3, 3))
    if random.random() < 0.08:
        mixing = mixing[random.permutation(3)]
    density = cv2.transform(density, mixing).clip(0) ** np.float32(1.45 ** random.uniform(-1, 1))
    density = _at_strength(density, 0.5 * 2.2 ** random.uniform(-1, 1))
    changed = _lit(density, random.uniform(238, 265))
    focus = random.uniform(-1, 0.8)
    changed = cv2.addWeighted(changed, 1 - focus, cv2.GaussianBlur(changed, (5, 5), 1), focus, 0)
    if random.random() < 0.25:
        packed = cv2.imencode(
            ".jpg", changed, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(40, 90))]
        )
        return np.asarray(cv2.imdecode(packed[1], cv2.IMREAD_COLOR), np.uint8)
    return np.asarray(changed, np.uint8)


def torn_off(side: int, random: np.random.Generator) -> NDArray[np.bool_]:
    """(side, side, 1): what lies beyond a straight or ragged line, at most half of the square."""
    ys, xs = np.mgrid[:side, :side] / side - 0.5
    if random.random() < 0.3:
        depth = (xs, -xs, ys, -ys)[random.integers(4)]
    else:
        angle = random.uniform(0, 2 * np.pi)
        depth = xs * np.cos(angle) + ys * np.sin(angle)
        for grain, height in ((5, 0.04), (30, 0.008)):
            noise = random.normal(0, height * random.random(), (grain, grain))
            depth += cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)
    return np.asarray(depth > random.uniform(0, 0.4))[..., None]


def patchy(side: int, random: np.random.Generator) -> NDArray[np.bool_]:
    """(side, side, 1): islands or stripes some 60 pixels wide, over up to half of the square."""
    noise = random.normal(size=side // random.integers(50, 110, 2) + 2)
    field = cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)
    return np.asarray(field > np.quantile(field[::8, ::8], random.uniform(0.5, 0.85)))[..., None]


def _lit(density: NDArray[Any], glass: float) -> NDArray[Any]:
    return np.asarray((np.exp(-density) * np.float32(glass)).clip(0, 255), np.uint8)


def _at_strength(density: NDArray[Any], mean: float) -> NDArray[Any]:
    """Scaled so that what is stained has this mean density."""
    grey = density[::3, ::3].mean(axis=2)
    if (stained := grey > _STAINED).mean() < 0.1:
        return density
    return np.asarray(density * np.float32(min(mean / grey[stained].mean(), _MAX_GAIN)))


def _in_other_dyes(
    density: NDArray[Any],
    stains: Stains,
    matrix_shares: NDArray[Any],
    matrix_is_pale: bool,
    random: np.random.Generator,
) -> NDArray[Any]:
    """Nuclei stay nuclei. Cytoplasm and matrix, told apart by how much counterstain they hold,
    each get a dye of their own."""
    amounts = cv2.transform(density, (np.linalg.pinv(stains.vectors) / stains.strengths).T).clip(0)
    nuclear, counter = amounts[..., 0], amounts[..., 1]
    stained = density[::3, ::3].mean(axis=2) > _STAINED
    smooth = cv2.GaussianBlur(counter, (0, 0), random.uniform(0.3, 1))
    steps = np.linspace(0, 1, 11)
    levels = np.quantile(smooth[::3, ::3][stained], steps)
    ranks, middle = np.interp(smooth, levels, steps[::-1] if matrix_is_pale else steps), levels[5]
    shares = cv2.blur(matrix_shares, (15, 15)) + random.uniform(-0.15, 0.15)
    is_matrix = ((ranks - 1 + shares) / 0.3 + 0.5).clip(0, 1)
    held = (counter / (middle + 0.05)).clip(0, 2) ** random.uniform(0.5, 1)
    layers = [
        nuclear ** random.uniform(1, 2.2) * random.uniform(0.4, 1.8),
        held * (1 - is_matrix * random.uniform(0.6, 1)) * random.uniform(0.4, 1.3),
        held * is_matrix * random.uniform(0.3, 1.2),
    ]
    dyes = [_HAEMATOXYLIN, random.choice(_CYTOPLASM_DYES), random.choice(_MATRIX_DYES)]
    return np.asarray(np.dstack(layers) @ np.array(dyes, np.float32), np.float32)
