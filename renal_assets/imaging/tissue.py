"""Find the tissue on a low-power view of a slide.

Tissue is whatever is darker than the glass and has texture. Hue plays no part, because
trichrome collagen has the colours of a marker pen. Ink and scanner margins are dark too,
but smooth, and streaks, shadows and a coverslip's edge change in one direction only.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from renal_assets.errors import BadInputError
from renal_assets.imaging.readers import Pixels

GLASS, TISSUE, ARTEFACT = 0, 1, 2
MASK_MPP = 8.0

_MIN_ABSORBANCE = 0.05  # share of the glass's light that the palest tissue takes
_INK_ABSORBANCE = 0.3
MAX_SMOOTH_RESIDUE = 16 * 1.6  # as `roughness_of` gives it
_MAX_GLASS_RESIDUE = 16 * 0.6
_MAX_CROSS_GRAIN = 0.22
_MAX_SHADOW, _MAX_SHADOW_TINT = 0.45, 0.035
_BLACK = 10
_INK_EDGE_UM = 60
_MIN_STROKE_UM2 = 250**2  # larger than a sclerosed glomerulus
_GAP_UM = 40
_MIN_WIDTH_UM = 100
_MAX_LUMEN_UM2 = 200**2

Image = NDArray[Any]


@dataclass(frozen=True)
class TissueMask:
    """`labels` is (height, width) of GLASS, TISSUE or ARTEFACT; `glass` is its RGB colour."""

    labels: Pixels
    glass: tuple[float, float, float]


def find_tissue(overview: Pixels, mpp: float = MASK_MPP) -> TissueMask:
    """Label an RGB overview of about 8 µm/px.

    Raises:
        BadInputError: The image is lit like a fluorescence scan.
    """
    require_brightfield(overview)
    glass = _glass_colour(overview, mpp)
    balanced = white_balanced(overview, glass)
    grey, blurred = cv2.cvtColor(balanced, cv2.COLOR_RGB2GRAY), cv2.blur(balanced, (3, 3))
    shade, roughness = darkness(blurred), roughness_of(grey)
    smooth = is_smooth(roughness, shade) | _is_streaked(grey)
    tint = reduce(cv2.max, cv2.split(blurred)) - cv2.bitwise_not(shade)
    dimmed = (tint <= 255 * _MAX_SHADOW_TINT) & (shade < 255 * _MAX_SHADOW)
    shadow = cv2.morphologyEx(as_binary(smooth & dimmed), cv2.MORPH_OPEN, disc(5))
    shade[(cv2.dilate(shadow, disc(9)) > 0) & dimmed] = 0
    stained, ink = stained_and_inked(overview, glass, shade, smooth, mpp)
    # Glass goes on beyond the picture, so a gap at its border is no lumen.
    pad = round(_GAP_UM / mpp) + 1
    filled = with_lumens(np.pad(stained, pad), mpp, open_to_border=True)[pad:-pad, pad:-pad]
    solid = _without_grey_pieces(without_specks(filled, mpp), tint)
    return TissueMask(np.where(ink, np.uint8(ARTEFACT), solid), glass)


def _without_grey_pieces(tissue: Pixels, tint: Image) -> Image:
    """Beside dyed tissue, a piece with no dye at all is a bubble, dirt or a shadow."""
    count, pieces = cv2.connectedComponents(tissue)
    owners = pieces[::3, ::3].ravel()
    areas = np.bincount(owners, minlength=count).clip(1)
    tints = np.bincount(owners, tint[::3, ::3].ravel(), count) / areas
    is_grey = tints < min(255 * _MAX_SHADOW_TINT, tints[1:].max(initial=0) / 4)
    return tissue & ~_paint(is_grey, pieces)


def roughness_of(grey: Image) -> Image:
    """In sixteenths of a grey level, and capped so that one hard edge weighs little."""
    residue = cv2.absdiff(grey, cv2.GaussianBlur(grey, (5, 5), 1.2))
    return cv2.blur(np.minimum(residue, 15) * np.uint8(16), (5, 5))


def is_smooth(roughness: Image, shade: Image) -> Image:
    """Pale tissue has faint texture, so what passes for smooth shrinks with the stain."""
    limit = np.minimum(np.arange(256) / (255 * _INK_ABSORBANCE), 1) * MAX_SMOOTH_RESIDUE
    return np.asarray(roughness <= cv2.LUT(shade, limit.astype(np.uint8)))


def stained_and_inked(
    overview: Pixels, glass: tuple[float, float, float], shade: Image, smooth: Image, mpp: float
) -> tuple[Image, Image]:
    """The masks of stained tissue and of ink, from each pixel's `absorbance` and smoothness."""
    stained = as_binary(shade > 255 * _MIN_ABSORBANCE)
    black = cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY) < _BLACK
    blank = _blank_areas(stained & smooth | black, stained, mpp)
    ink: Image = blank & (shade > 255 * _INK_ABSORBANCE)
    if ink.any():
        ink |= _ink_over_tissue(overview, ink, stained > blank, glass, mpp)
        ink = cv2.dilate(ink, disc(2 * _INK_EDGE_UM / mpp)) & stained
    return as_binary(stained > (cv2.dilate(blank, disc(7)) | ink)), ink


def absorbance(pixels: Image, glass: tuple[float, float, float]) -> Image:
    """The share of light, from 0 to 255, that each pixel takes in its darkest channel."""
    return darkness(white_balanced(pixels, glass))


def darkness(balanced: Image) -> Image:
    """`absorbance`, of an image whose glass is white."""
    red, green, blue = cv2.split(balanced)
    return cv2.bitwise_not(cv2.min(cv2.min(red, green), blue))


def white_balanced(pixels: Image, glass: tuple[float, float, float]) -> Image:
    """The image as it would be if the glass were white."""
    return cv2.transform(pixels, np.diag(255 / np.asarray(glass, np.float32)))


def require_brightfield(overview: Pixels) -> None:
    step = max(1, round((overview.size / 150_000) ** 0.5))
    pixels = overview[::step, ::step].reshape(-1, 3)
    scanned = pixels[pixels.min(axis=1) < 255]
    if len(scanned) < len(pixels) / 100:
        return
    if np.median(scanned.mean(axis=1)) < 50 and np.mean(scanned.min(axis=1) > 90) < 0.01:
        raise BadInputError(
            "The background is black, as in a fluorescence scan. Only brightfield slides can be "
            "scored. Take the file out, or mark it in the exclude column of slides.csv."
        )


def _glass_colour(overview: Pixels, mpp: float) -> tuple[float, float, float]:
    """That of wide, even areas which are about the brightest in view, whatever their tint."""
    roughness = roughness_of(cv2.cvtColor(overview, cv2.COLOR_RGB2GRAY))[::3, ::3]
    pixels = overview[::3, ::3]
    darkest, lightest = (reduce(pick, cv2.split(pixels)) for pick in (np.minimum, np.maximum))
    scanned = darkest[darkest < 255]
    brightest = np.quantile(scanned, 0.99) if len(scanned) else 255
    clear = (darkest > 0.8 * brightest) & (darkest > 0.7 * lightest)
    if (even := clear & (roughness <= MAX_SMOOTH_RESIDUE)).any():
        # A very faint section is nearly as even, but it has both more grain and a tint.
        surest = even & (darkest >= np.quantile(darkest[even], 0.8))
        shares = pixels / np.median(pixels[surest], axis=0).astype(np.float32).clip(1)
        tint = reduce(np.maximum, cv2.split(shares)) - reduce(np.minimum, cv2.split(shares))
        grain = max(2 * float(np.median(roughness[surest])), _MAX_GLASS_RESIDUE)
        even &= (roughness <= grain) | (tint < _MIN_ABSORBANCE)
    wide = cv2.morphologyEx(as_binary(even), cv2.MORPH_OPEN, disc(_MIN_WIDTH_UM / 3 / mpp)) > 0
    return colour_beside_specimen(pixels, wide, ~even, (darkest > 150) & (lightest - darkest < 30))


def colour_beside_specimen(
    pixels: Pixels, glass: Image, rough: Image, lumens: Image
) -> tuple[float, float, float]:
    """Scanners fill what they skip with a lighter tone, so the `glass` near the specimen counts.
    A field that is all tissue has only its brightest `lumens`."""
    beside = cv2.dilate(cv2.erode(as_binary(rough), disc(3)), disc(11)) > 0
    for chosen, quantile in ((glass & beside, 0.25), (lumens, 0.9)):
        if chosen.sum() >= 20:
            red, green, blue = np.quantile(pixels[chosen], quantile, axis=0)
            return float(red), float(green), float(blue)
    return 255.0, 255.0, 255.0


def _is_streaked(grey: Image) -> Image:
    """Where the picture changes far less along one direction than across it."""
    across, down = (cv2.Sobel(grey, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    xx, yy, xy = (cv2.blur(a * b, (7, 7)) for a, b in ((across,) * 2, (down,) * 2, (across, down)))
    ratio = _MAX_CROSS_GRAIN**2  # of the structure tensor's eigenvalues
    return np.asarray(xx * yy - xy * xy < ratio / (1 + ratio) ** 2 * (xx + yy) ** 2)


def _blank_areas(smooth: Image, stained: Image, mpp: float) -> Image:
    """Wide smooth areas that reach the glass. A cast or a scar inside tissue does not."""
    wide = cv2.morphologyEx(smooth, cv2.MORPH_OPEN, disc(_MIN_WIDTH_UM * 0.7 / mpp))
    if not wide.any():
        return wide
    count, pieces, boxes, _ = cv2.connectedComponentsWithStats(wide)
    outside = cv2.morphologyEx(1 - stained, cv2.MORPH_OPEN, disc(_MIN_WIDTH_UM / mpp))
    outside[[0, -1], :] = outside[:, [0, -1]] = 1
    rim = wide > cv2.erode(wide, disc(3), borderValue=[0])
    to_glass = cv2.distanceTransform(1 - outside, cv2.DIST_L2, 3)[rim] * mpp
    owner = pieces[rim].astype(np.intp)
    # Ink lies on the coverslip, out of focus, so a stroke's smooth core ends short of the glass.
    reach = np.where(boxes[:, cv2.CC_STAT_AREA] * mpp**2 > _MIN_STROKE_UM2, 150, 50)
    exposed = np.bincount(owner, to_glass <= reach[owner], minlength=count)
    return _paint(exposed > 0.25 * np.bincount(owner, minlength=count), pieces)


def _ink_over_tissue(
    overview: Pixels, ink: Image, tissue: Image, glass: tuple[float, float, float], mpp: float
) -> Image:
    """Follow each stroke from the glass onto the tissue: under ink, nothing is bright."""
    covered = np.zeros_like(ink)
    if not tissue[::3, ::3].any():
        return covered
    usual = np.median(overview[::3, ::3][tissue[::3, ::3]], axis=0)
    count, strokes, boxes, _ = cv2.connectedComponentsWithStats(ink)
    reach = round(2000 / mpp)
    for stroke in range(1, count):
        x, y, width, height, _ = boxes[stroke]
        window = np.s_[
            max(0, y - reach) : y + height + reach, max(0, x - reach) : x + width + reach
        ]
        own = strokes[window] == stroke
        colour = np.median(overview[window][own], axis=0)
        ceiling = colour + 0.12 * (np.asarray(glass) - colour) + 5
        if not (ceiling < 0.7 * usual).any():
            continue  # too faint to tell from the tissue itself
        dark = cv2.inRange(overview[window], np.zeros(3), ceiling)
        dark = cv2.morphologyEx(dark, cv2.MORPH_OPEN, disc(_MIN_WIDTH_UM / mpp))
        _, pieces = cv2.connectedComponents(dark)
        covered[window] |= np.isin(pieces, np.unique(pieces[own])) & (dark > 0)
    return covered


def with_lumens(tissue: Image, mpp: float, open_to_border: bool) -> Image:
    """Fill gaps and small holes; if `open_to_border`, never one that reaches the border."""
    tissue = cv2.morphologyEx(tissue, cv2.MORPH_CLOSE, disc(_GAP_UM / mpp))
    _, holes, boxes, _ = cv2.connectedComponentsWithStats(1 - tissue, connectivity=4)
    is_lumen = boxes[:, cv2.CC_STAT_AREA] * mpp**2 <= _MAX_LUMEN_UM2
    is_lumen[holes[0, 0]] &= not open_to_border
    return cv2.bitwise_or(tissue, _paint(is_lumen, holes))


def without_specks(tissue: Image, mpp: float) -> Pixels:
    """Drop dust, fibres and thin lines."""
    return np.asarray(cv2.morphologyEx(tissue, cv2.MORPH_OPEN, disc(_MIN_WIDTH_UM / mpp)), np.uint8)


def _paint(chosen: Image, pieces: Image) -> Image:
    """The mask of the numbered `pieces` that are `chosen`."""
    return np.take(as_binary(chosen), pieces)


def disc(diameter: float) -> Image:
    side = max(3, round(diameter) | 1)
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def as_binary(mask: Image) -> Image:
    return mask.astype(np.uint8)
