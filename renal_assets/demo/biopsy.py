"""Draw a synthetic needle core in the colours of a trichrome stain."""

from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile
from numpy.typing import NDArray
from shapely import affinity

from renal_assets.imaging.classes import CORTEX, PRESERVED, SCARRED
from renal_assets.imaging.polygons import traced
from renal_assets.imaging.readers import Pixels

MPP = 0.5
_GLASS, _COLLAGEN, _FIBRE, _STROMA = (
    (243, 242, 244),
    (125, 160, 212),
    (70, 110, 185),
    (185, 170, 205),
)
_TUBULE, _LUMEN, _NUCLEUS = (200, 85, 105), (238, 230, 236), (70, 35, 80)
_TUFT, _SCLEROSIS, _MUSCLE = (170, 115, 170), (105, 135, 200), (165, 40, 60)
Outlines = dict[str, list[shapely.Geometry]]
_TUBULE_PITCH, _MARGIN = 104, 256


def draw_biopsy(
    fibrosis: float, seed: int, length_um: int = 1900, width_um: int = 540, glomeruli: int = 0
) -> tuple[Pixels, Outlines]:
    """An RGB core at 0.5 µm/px, and its structures. Its stain varies by seed.

    `fibrosis` is the share of it that is scar, and the chance that a glomerulus is sclerosed.
    """
    random = np.random.default_rng(seed)
    height, width = round(width_um / MPP), round(length_um / MPP)
    field = cv2.resize(
        random.normal(size=(height // 600 + 2, width // 600 + 2)).astype(np.float32),
        (width, height),
        interpolation=cv2.INTER_CUBIC,
    )
    scar = field < np.quantile(field[::8, ::8], fibrosis)
    core = np.array([_STROMA, _COLLAGEN], np.uint8).take(scar.view(np.uint8), axis=0)
    outlines = {"interstitium": [shapely.box(0, 0, width, height)], "tubule": []}
    outlines[CORTEX] = [outlines["interstitium"][0].buffer(_MARGIN / 4, join_style="mitre")]
    outlines[SCARRED] = traced(np.pad(scar[::8, ::8], 1, "edge"), -8, 8)
    outlines[PRESERVED] = [outlines[CORTEX][0] - shapely.union_all(outlines[SCARRED])]
    _draw_structures(core, scar, random, outlines)
    for place in range(glomeruli):
        x, side = width * (place + 0.5) / glomeruli, place % 2
        centre = np.array([x, height * (0.27 + 0.46 * side)]) + random.normal(0, 15, 2)
        _draw_glomerulus(core, centre, random.random() < fibrosis, random, outlines)
        _draw_arteriole(core, np.array([x, height * (0.85 - 0.7 * side)]), outlines)
    grain = cv2.resize(random.integers(0, 26, (height // 3, width // 3), np.uint8), (width, height))
    core = np.asarray(cv2.subtract(core, cv2.merge([grain] * 3)), np.uint8)
    strength = random.uniform(0.85, 1.15) * random.uniform(0.96, 1.04, 3)
    stained = 255 * (np.arange(256)[:, None, None] / 255) ** strength
    dyed, margins = cv2.LUT(core, stained.astype(np.uint8)), (_MARGIN,) * 4
    slide = cv2.copyMakeBorder(dyed, *margins, cv2.BORDER_CONSTANT, value=_GLASS)
    placed = {
        n: [affinity.translate(g, _MARGIN, _MARGIN) for g in own] for n, own in outlines.items()
    }
    return np.asarray(cv2.GaussianBlur(slide, (3, 3), 0.7), np.uint8), placed


def _draw_structures(
    core: Pixels, scar: NDArray[np.bool_], random: np.random.Generator, outlines: Outlines
) -> None:
    height, width = scar.shape
    for x, y in random.integers((width, height), size=(scar.size // 500, 2)).tolist():
        if scar[y, x]:
            across, down = random.normal((45, 0), (15, 12)).astype(int).tolist()
            colour = _FIBRE if random.random() < 0.6 else _LUMEN
            cv2.line(core, (x, y), (x + across, y + down), colour, 2)
    for row, top in enumerate(range(0, height, _TUBULE_PITCH * 7 // 8)):
        for left in range(row % 2 * _TUBULE_PITCH // 2, width, _TUBULE_PITCH):
            if not scar[top, left]:
                outlines["tubule"].append(_draw_tubule(core, left, top, 47, random))
            elif random.random() < 0.25:
                outlines["tubule"].append(_draw_tubule(core, left, top, 18, random))


def _draw_tubule(
    core: Pixels, x: int, y: int, radius: int, random: np.random.Generator
) -> shapely.Geometry:
    centre = np.array([x, y]) + random.normal(0, 6, 2)
    axes, angle = radius * random.uniform(0.85, 1.15, 2), random.uniform(0, 180)
    for share, colour in ((2.1, _FIBRE), (2.0, _TUBULE), (random.uniform(0.5, 1.1), _LUMEN)):
        cv2.ellipse(core, (centre.tolist(), (share * axes).tolist(), angle), colour, -1)
    for turn in random.uniform(0, 2 * np.pi, radius // 6):
        nucleus = centre + 0.7 * radius * np.array([np.cos(turn), np.sin(turn)])
        cv2.circle(core, nucleus.astype(int).tolist(), 6, _NUCLEUS, -1)
    return affinity.rotate(
        affinity.scale(shapely.Point(centre).buffer(1.05, quad_segs=4), *axes), angle
    )


def _draw_glomerulus(
    core: Pixels,
    centre: NDArray[np.float64],
    sclerosed: bool,
    random: np.random.Generator,
    outlines: Outlines,
) -> None:
    radius = random.uniform(110, 135) if sclerosed else random.uniform(160, 195)
    space = 0 if sclerosed else random.uniform(0.06, 0.16)
    layers = (1, _FIBRE), (0.95, _LUMEN), (0.95 - space, _SCLEROSIS if sclerosed else _TUFT)
    for share, colour in layers:
        cv2.circle(core, centre.astype(int).tolist(), round(share * radius), colour, -1)
    dots = (
        [(12, 5, _NUCLEUS)]
        if sclerosed
        else [(70, 11, _LUMEN), (int(random.integers(70, 200)), 6, _NUCLEUS)]
    )
    for count, size, colour in dots:
        reach, turn = (
            np.sqrt(random.random(count)) * (0.88 - space) * radius,
            random.uniform(0, 2 * np.pi, count),
        )
        for point in centre + (reach * [np.cos(turn), np.sin(turn)]).T:
            cv2.circle(core, point.astype(int).tolist(), size, colour, -1)
    name = "sclerosed_glomerulus" if sclerosed else "glomerulus"
    outlines.setdefault(name, []).append(shapely.Point(centre).buffer(radius))


def _draw_arteriole(core: Pixels, centre: NDArray[np.float64], outlines: Outlines) -> None:
    for radius, colour in (
        (64, _FIBRE),
        (56, _MUSCLE),
        (38, _NUCLEUS),
        (34, _MUSCLE),
        (14, _LUMEN),
    ):
        cv2.circle(core, centre.astype(int).tolist(), radius, colour, -1)
    outlines.setdefault("arteriole", []).append(shapely.Point(centre).buffer(64))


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
