"""Random changes to training images, so that a segmenter carries over to other stains and labs."""

import cv2
import numpy as np
from numpy.typing import NDArray

from renal_assets.imaging.macenko import DENSITY
from renal_assets.imaging.readers import Pixels


def restained(image: Pixels, random: np.random.Generator) -> Pixels:
    """The image with other dyes, strength, contrast, focus and glass."""
    mixing = np.eye(3) + random.normal(0, 0.15, (3, 3))
    if random.random() < 0.35:  # another stain altogether
        mixing = mixing[random.permutation(3)] + random.uniform(0, 0.5) * random.normal(
            size=(3, 1)
        ) * [1, -0.8, 0]
    if random.random() < 0.1:
        mixing = np.tile(mixing.mean(axis=0), (3, 1))
    density = cv2.transform(cv2.LUT(image, DENSITY), mixing).clip(0)
    density = (density / 0.6) ** random.uniform(0.7, 1.35) * 0.6 * np.exp(random.normal(0, 0.3))
    changed = np.exp(-density).astype(np.float32) * np.float32(random.uniform(235, 262))
    focus = random.uniform(-0.6, 0.8)
    changed += np.float32(focus) * (cv2.GaussianBlur(changed, (5, 5), 1.0) - changed)
    return np.asarray(changed.clip(0, 255), np.uint8)


def sclerosed(image: Pixels, glomeruli: NDArray[np.bool_], random: np.random.Generator) -> Pixels:
    """The image with its glomeruli painted as solid, nearly acellular scars."""
    pixels = image[glomeruli].astype(np.float32)
    ranked = pixels[np.argsort(pixels.sum(axis=1))]
    matrix = np.median(
        ranked[int(len(ranked) * 0.2) : int(len(ranked) * random.uniform(0.5, 0.9)) + 1], axis=0
    )
    dye = (
        -np.log((matrix + 1) / 256)
        * np.exp(random.normal(-0.1, 0.25))
        * random.uniform(0.8, 1.2, 3)
    )

    def noise(grain: float) -> NDArray[np.float32]:
        field = cv2.GaussianBlur(
            random.normal(size=image.shape[:2]).astype(np.float32), (0, 0), grain
        )
        return np.asarray(field / field.std())[..., None]

    density = dye * (
        1 + random.uniform(0.02, 0.14) * noise(2.5) + random.uniform(0.02, 0.14) * noise(0.7)
    )
    nuclei = (noise(0.7) - random.uniform(1.5, 2.8)).clip(0, 1)
    density += nuclei * random.uniform(0.3, 1) * np.array([1.0, 1.1, 0.6])
    scar = 255 * np.exp(-density)
    share = cv2.GaussianBlur(glomeruli.astype(np.float32), (0, 0), random.uniform(0.6, 2))[
        ..., None
    ]
    share = np.asarray(share, np.float32) * random.uniform(0.7, 1)
    return np.asarray((share * scar + (1 - share) * image).clip(0, 255), np.uint8)
