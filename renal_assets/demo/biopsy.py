"""Draw a synthetic needle core in the colours of a trichrome stain."""

from pathlib import Path

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

from renal_assets.imaging.readers import Pixels

MPP = 0.5
_GLASS, _COLLAGEN, _FIBRE, _STROMA = (
    (243, 242, 244),
    (125, 160, 212),
    (70, 110, 185),
    (185, 170, 205),
)
_TUBULE, _LUMEN, _NUCLEUS = (200, 85, 105), (238, 230, 236), (70, 35, 80)
_TUBULE_PITCH, _MARGIN = 104, 256


def draw_biopsy(fibrosis: float, seed: int, length_um: int = 1900, width_um: int = 540) -> Pixels:
    """An RGB core at 0.5 µm/px in which the share `fibrosis` is scar. Its stain varies by seed."""
    random = np.random.default_rng(seed)
    height, width = round(width_um / MPP), round(length_um / MPP)
    field = cv2.resize(
        random.normal(size=(height // 600 + 2, width // 600 + 2)).astype(np.float32),
        (width, height),
        interpolation=cv2.INTER_CUBIC,
    )
    scar = field < np.quantile(field[::8, ::8], fibrosis)
    core = np.array([_STROMA, _COLLAGEN], np.uint8)[scar.astype(np.uint8)]
    _draw_structures(core, scar, random)
    grain = cv2.resize(random.integers(0, 26, (height // 3, width // 3), np.uint8), (width, height))
    core = np.asarray(cv2.subtract(core, cv2.merge([grain] * 3)), np.uint8)
    strength = random.uniform(0.85, 1.15) * random.uniform(0.96, 1.04, 3)
    stained = 255 * (np.arange(256)[:, None, None] / 255) ** strength
    slide = np.empty((height + 2 * _MARGIN, width + 2 * _MARGIN, 3), np.uint8)
    slide[:] = _GLASS
    slide[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] = cv2.LUT(core, stained.astype(np.uint8))
    return np.asarray(cv2.GaussianBlur(slide, (3, 3), 0.7), np.uint8)


def _draw_structures(core: Pixels, scar: NDArray[np.bool_], random: np.random.Generator) -> None:
    height, width = scar.shape
    for x, y in random.integers((width, height), size=(scar.size // 500, 2)).tolist():
        if scar[y, x]:
            across, down = random.normal((45, 0), (15, 12)).astype(int).tolist()
            colour = _FIBRE if random.random() < 0.6 else _LUMEN
            cv2.line(core, (x, y), (x + across, y + down), colour, 2)
    for row, top in enumerate(range(0, height, _TUBULE_PITCH * 7 // 8)):
        for left in range(row % 2 * _TUBULE_PITCH // 2, width, _TUBULE_PITCH):
            if not scar[top, left]:
                _draw_tubule(core, left, top, 47, random)
            elif random.random() < 0.25:
                _draw_tubule(core, left, top, 18, random)


def _draw_tubule(core: Pixels, x: int, y: int, radius: int, random: np.random.Generator) -> None:
    centre = np.array([x, y]) + random.normal(0, 6, 2)
    axes, angle = radius * random.uniform(0.85, 1.15, 2), random.uniform(0, 180)
    for share, colour in ((2.1, _FIBRE), (2.0, _TUBULE), (random.uniform(0.5, 1.1), _LUMEN)):
        cv2.ellipse(core, (centre.tolist(), (share * axes).tolist(), angle), colour, -1)
    for turn in random.uniform(0, 2 * np.pi, radius // 6):
        nucleus = centre + 0.7 * radius * np.array([np.cos(turn), np.sin(turn)])
        cv2.circle(core, nucleus.astype(int).tolist(), 6, _NUCLEUS, -1)


def write_slide(path: Path, pixels: Pixels, mpp: float = MPP) -> None:
    """Save a tiled JPEG pyramid that OpenSlide reads, marked as synthetic."""
    with tifffile.TiffWriter(path) as tiff:
        for level in range(3):
            tiff.write(
                pixels,
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 88},
                photometric="rgb",
                resolution=(1e4 / mpp / 4**level,) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(level > 0),
                description="Synthetic biopsy drawn by renal-assets",
                metadata=None,
            )
            smaller = cv2.resize(pixels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
            pixels = np.asarray(smaller, np.uint8)
