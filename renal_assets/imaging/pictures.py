"""Small pictures with which a person can check a result."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from renal_assets.imaging.classes import COLOURS
from renal_assets.imaging.overview import SlideMask, TileGrid
from renal_assets.imaging.readers import Box, Pixels
from renal_assets.imaging.tissue import ARTEFACT, TISSUE

# Okabe and Ito's colours, which stay apart under colour blindness, then darker and lighter.
_BASE = np.array(
    [
        (230, 159, 0),
        (86, 180, 233),
        (0, 158, 115),
        (240, 228, 66),
        (0, 114, 178),
        (213, 94, 0),
        (204, 121, 167),
    ]
)
_PALETTE = np.concatenate([_BASE, _BASE // 2, (_BASE + 255) // 2]).astype(np.uint8)
GREEN, ORANGE, BLUE = (0, 158, 115), (230, 159, 0), (0, 114, 178)


def word_colour(word: int) -> list[int]:
    """The RGB colour of a word, numbered from 1. The palette repeats after 21 words."""
    return list(_PALETTE[(word - 1) % len(_PALETTE)].tolist())


def save_picture(path: Path, picture: Pixels) -> None:
    Image.fromarray(picture).save(path, quality=80)


def load_picture(path: Path) -> Pixels:
    with Image.open(path) as image:
        return np.array(image)


def thumbnail(image: Pixels, side: int = 640) -> Pixels:
    """The image with its longer side at `side` pixels."""
    factor = side / max(image.shape[:2])
    size = [max(1, round(length * factor)) for length in image.shape[1::-1]]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)


def outlined(picture: Pixels, mask: SlideMask) -> Pixels:
    """The slide's thumbnail with tissue outlined in green and artefacts in orange."""
    result = picture.copy()
    labels = cv2.resize(mask.labels, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    for label, colour in ((TISSUE, GREEN), (ARTEFACT, ORANGE)):
        area = (labels == label).astype(np.uint8)
        contours, _ = cv2.findContours(area, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(result, contours, -1, colour, 2)
    return result


def with_outlines(
    picture: Pixels, bounds: Box, outlines: Iterable[tuple[shapely.Geometry, Sequence[int]]]
) -> Pixels:
    """The slide's thumbnail with each (geometry in level-0 pixels, colour) drawn on it."""
    result, scale = picture.copy(), np.divide(picture.shape[1::-1], bounds[2:])
    for geometry, colour in outlines:
        for part in shapely.get_parts(geometry):
            points = shapely.get_coordinates(getattr(part, "exterior", part))
            line = ((points - bounds[:2]) * scale).clip(-1e6, 1e6).round().astype(np.int32)
            if len(line):
                cv2.polylines(result, [np.vstack([line, line[-1:]])], False, colour, 2)
    return result


def compartment_map(
    picture: Pixels,
    mask: SlideMask,
    areas: Mapping[str, shapely.Geometry],
    glomeruli: Iterable[tuple[shapely.Geometry, str]],
) -> Pixels:
    """The slide's thumbnail with its tissue tinted by class, and its glomeruli outlined."""
    tinted = picture.copy()
    for name, area in areas.items():
        inside = cv2.resize(mask.tissue_in(area).astype(np.uint8), picture.shape[1::-1])
        tinted[inside > 0] = COLOURS[name]
    tinted = np.asarray(cv2.addWeighted(picture, 0.6, tinted, 0.4, 0), np.uint8)
    return with_outlines(tinted, mask.bounds, [(g, COLOURS[name]) for g, name in glomeruli])


def saliency_pictures(image: Pixels, maps: Iterable[NDArray[np.float32]]) -> list[Pixels]:
    """The image, then each map: a plain one as heat over it, a guided one about mid-grey."""
    pictures = [image]
    for found in maps:
        if found.ndim == 2:
            heat = cv2.applyColorMap((255 * found).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
            shown = 0.4 * image + 0.6 * heat[..., ::-1]
        else:
            shown = 128 + 40 * found / (found.std() + 1e-12)
        pictures.append(shown.clip(0, 255).astype(np.uint8))
    return pictures


def word_map(picture: Pixels, bounds: Box, grid: TileGrid, words: NDArray[np.int32]) -> Pixels:
    """The slide's thumbnail with each tile tinted by its word. Word 0 is left as it is."""
    tinted = picture.copy()
    scale = np.divide(picture.shape[1::-1], bounds[2:])
    starts = ((grid.corners - bounds[:2]) * scale).round().astype(int)
    ends = ((grid.corners - bounds[:2] + (grid.width, grid.height)) * scale).round().astype(int)
    for (left, top), (right, bottom), word in zip(starts, ends, words, strict=True):
        if word:
            tinted[top:bottom, left:right] = word_colour(word)
    return np.asarray(cv2.addWeighted(picture, 0.35, tinted, 0.65, 0), np.uint8)


def contact_sheet(
    rows: Sequence[Sequence[Pixels]], numbered: bool = False, side: int = 96
) -> Pixels:
    """Square tiles in rows, each row led by its word's number and colour if `numbered`."""
    margin, pitch = (side // 2 if numbered else 0), side + 2
    sheet = np.full((len(rows) * pitch, margin + max(map(len, rows)) * pitch, 3), 255, np.uint8)
    for index, row in enumerate(rows):
        top = index * pitch
        if numbered:
            sheet[top : top + side, margin - 10 : margin - 2] = word_colour(index + 1)
            corner = (2, top + side // 2)
            cv2.putText(sheet, str(index + 1), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0))
        for column, tile in enumerate(row):
            left = margin + column * pitch
            sheet[top : top + side, left : left + side] = thumbnail(tile, side)
    return sheet
