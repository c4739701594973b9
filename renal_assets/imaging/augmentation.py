"""Random changes to training images, so that a segmenter carries over to other stains and labs."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from renal_assets.imaging.macenko import DENSITY, Stains
from renal_assets.imaging.readers import Pixels

_HAEMATOXYLIN = (0.62, 0.72, 0.31)
_DYES = (
    (0.15, 0.90, 0.40),  # eosin
    (0.22, 0.78, 0.58),  # acid fuchsin
    (0.30, 0.88, 0.36),  # Schiff's reagent
    (0.80, 0.52, 0.25),  # aniline blue
    (0.76, 0.40, 0.46),  # light green
    (0.70, 0.80, 0.80),  # silver
)


def restained(image: Pixels, random: np.random.Generator) -> Pixels:
    """The image with other dyes, strength, contrast, focus and glass."""
    mixing, density = np.eye(3) + random.normal(0, 0.12, (3, 3)), cv2.LUT(image, DENSITY)
    stains = Stains.of(image[::2, ::2], (255, 255, 255)) if random.random() < 0.65 else None
    if stains:
        density = _in_other_dyes(density, stains, random)
    if random.random() < 0.1:
        mixing = mixing[random.permutation(3)]
    density = cv2.transform(density, mixing).clip(0)
    density = (density / 0.6) ** random.uniform(0.7, 1.35) * 0.6 * np.exp(random.normal(0, 0.3))
    changed = np.exp(-density).astype(np.float32) * np.float32(random.uniform(235, 262))
    focus = random.uniform(-0.6, 0.8)
    changed += np.float32(focus) * (cv2.GaussianBlur(changed, (5, 5), 1.0) - changed)
    return np.asarray(changed.clip(0, 255), np.uint8)


def _in_other_dyes(
    density: NDArray[Any], stains: Stains, random: np.random.Generator
) -> NDArray[Any]:
    """Nuclei stay nuclei. Cytoplasm and matrix, told apart by how much counterstain they hold,
    each get a dye of their own, so that either may be the darker."""
    amounts = cv2.transform(density, (np.linalg.pinv(stains.vectors) / stains.strengths).T).clip(0)
    nuclear, counter = amounts[..., 0], amounts[..., 1]
    levels = np.quantile(counter[::3, ::3], [0.2, 0.45, 0.7, 0.9, 0.99]) + np.arange(1, 6) * 1e-3
    cytoplasm = np.array([0.45, 1, 1, 1, 1]) * random.uniform(0.75, 1.25, 5)
    cytoplasm[2:] *= np.linspace(1, random.uniform(0, 1.2), 4)[1:]
    matrix = np.array([0, 0, 0.25, 0.7, 1]) * random.uniform(0, 1.4)
    layers = [
        nuclear ** random.uniform(1, 2.2) * random.uniform(0.5, 1.8),
        np.interp(counter, [0, *levels], [0, *cytoplasm]) * random.uniform(0.3, 1.3),
        np.interp(counter, [0, *levels], [0, *matrix]),
    ]
    dyes = [_HAEMATOXYLIN, _DYES[random.integers(3)], _DYES[random.integers(len(_DYES))]]
    return np.asarray(np.dstack(layers) @ dyes, np.float32)


def sclerosed(image: Pixels, glomeruli: NDArray[np.bool_], random: np.random.Generator) -> Pixels:
    """The image with its glomeruli painted as solid, nearly acellular scars."""
    pixels = image[glomeruli].astype(np.float32)
    ranked = pixels[np.argsort(pixels.sum(axis=1))]
    matrix = np.median(
        ranked[int(len(ranked) * 0.2) : int(len(ranked) * random.uniform(0.5, 0.9)) + 1], axis=0
    )
    dye = (
        -np.log((matrix + 1) / 256)
        * np.exp(random.normal(-0.2, 0.35))
        * random.uniform(0.8, 1.2, 3)
    )

    def noise(grain: float) -> NDArray[np.float32]:
        field = cv2.GaussianBlur(
            random.normal(size=image.shape[:2]).astype(np.float32), (0, 0), grain
        )
        return np.asarray(field / field.std())[..., None]

    density = dye * (
        1 + random.uniform(0.04, 0.22) * noise(2) + random.uniform(0.04, 0.22) * noise(0.7)
    )
    nuclei = (noise(0.7) - random.uniform(1.0, 2.5)).clip(0, 1)
    density += nuclei * random.uniform(0.3, 1) * np.array([1.0, 1.1, 0.6])
    scar = 255 * np.exp(-density.clip(0))
    share = cv2.GaussianBlur(glomeruli.astype(np.float32), (0, 0), random.uniform(0.6, 2))[
        ..., None
    ]
    share = np.asarray(share, np.float32) * random.uniform(0.7, 1)
    return np.asarray((share * scar + (1 - share) * image).clip(0, 255), np.uint8)
