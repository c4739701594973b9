"""OME-TIFF, and plain regions saved as TIFF, PNG or JPEG."""

import html
import itertools
import math
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import zarr
from PIL import ExifTags, Image

from renal_assets.errors import BadInputError, DamagedRegionError
from renal_assets.imaging.readers.base import Level, Pixels, SlideReader, on_white
from renal_assets.imaging.readers.profiles import to_srgb
from renal_assets.imaging.readers.tiff_checks import (
    MAX_UNTILED_PIXELS,
    TOO_LARGE,
    decoding,
)
from renal_assets.imaging.readers.tiff_contents import NOT_COLOUR, RGB, pixel_size, pyramid_of

_OPENSLIDE_DECODES = ("NONE", "LZW", "JPEG", "DEFLATE", "ADOBE_DEFLATE", "PACKBITS")


class PictureReader(SlideReader):
    """A PNG or JPEG region. Its dots per inch say nothing of the tissue, and are ignored."""

    def __init__(self, path: Path) -> None:
        with decoding(), Image.open(path) as image:
            if image.width * image.height > MAX_UNTILED_PIXELS:
                raise BadInputError(TOO_LARGE)
            if Image.getmodebase(image.mode) == "L":
                raise BadInputError(NOT_COLOUR)
            self.orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            self._to_srgb = to_srgb(image.info.get("icc_profile"))
            self._pixels = np.asarray(image.convert("RGBA"))
            self.levels = (Level(image.width, image.height, 1.0),)
            self.bounds = (0, 0, image.width, image.height)

    def _read_level(self, _level: int, x: int, y: int, width: int, height: int) -> Pixels:
        return on_white(self._pixels[y : y + height, x : x + width])

    def close(self) -> None:
        """The file was closed when it had been read."""


class TiffReader(SlideReader):
    """An OME-TIFF, or a TIFF that OpenSlide does not take."""

    def __init__(self, path: Path) -> None:
        with decoding(), ExitStack() as opened:
            tiff = opened.enter_context(tifffile.TiffFile(path))
            _require_self_contained(tiff)
            levels = pyramid_of(tiff)
            series = levels[0]
            self._to_srgb = to_srgb(series.keyframe.iccprofile)
            self._channels_first = series.axes[0] != "Y"
            shapes = [(level.sizes["width"], level.sizes["height"]) for level in levels]
            self.levels = tuple(Level(w, h, shapes[0][0] / w) for w, h in shapes)
            self.bounds = (0, 0, *shapes[0])
            self.stated_mpp, self.orientation = (
                pixel_size(tiff, series),
                _orientation(series.keyframe),
            )
            self._arrays = list(map(_open_level, levels))
            self._shift = self._unused_bits() if series.dtype == np.uint16 else 0
            self._opened = opened.pop_all()

    @staticmethod
    def is_better_for(path: Path) -> bool:
        """Whether OpenSlide would miss or garble any of this tiled TIFF."""
        with decoding(), tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            is_plain = page.axes == "YXS" and page.dtype == np.uint8 and _orientation(page) == 1
            scans = sum(p.is_tiled and not p.is_reduced for p in map(_page, tiff.pages))
            is_known = (
                tifffile.COMPRESSION(page.compression).name in _OPENSLIDE_DECODES
                and page.photometric in RGB
            )
            return bool(tiff.is_ome or page.subifds or scans > 1 or not (is_plain and is_known))

    def _read_level(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        pixels = self._samples(level, slice(y, y + height), slice(x, x + width))
        if pixels.dtype == np.uint16:
            pixels = (pixels >> self._shift).clip(max=255)
        return on_white(np.ascontiguousarray(pixels, np.uint8))

    def _samples(self, level: int, rows: slice, columns: slice) -> Any:
        with decoding(DamagedRegionError):
            if self._channels_first:
                return np.moveaxis(self._arrays[level][:, rows, columns], 0, -1)
            return self._arrays[level][rows, columns]

    def _unused_bits(self) -> int:
        """A camera of 10, 12 or 14 bits writes 16 too. The glass shows how many are in use."""
        smallest, brightest = self.levels[-1], 255
        for top, left in itertools.product(
            *(range(0, side, max(256, side // 6)) for side in (smallest.height, smallest.width))
        ):
            window = self._samples(-1, slice(top, top + 256), slice(left, left + 256))
            brightest = max(brightest, int(window[..., :3].max()))
        return 2 * math.ceil(brightest.bit_length() / 2) - 8

    def close(self) -> None:
        self._opened.close()


def _require_self_contained(tiff: tifffile.TiffFile) -> None:
    """tifffile would expand the description's entities, and open any file that it names."""
    description = tiff.pages.first.description
    if "<!DOCTYPE" in description or "<!ENTITY" in description:
        raise BadInputError(
            "The file's XML has a document type, which is refused. Export it again."
        )
    for name in re.findall(r"""FileName\s*=\s*(?:"([^"]*)"|'([^']*)')""", description):
        if re.search(r"[/\\]", html.unescape("".join(name))):
            raise BadInputError("The file names another outside its folder. Export it as one file.")


def _page(page: Any) -> Any:
    return page.aspage()


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _open_level(level: tifffile.TiffPageSeries) -> Any:
    if level.keyframe.is_tiled:
        return zarr.open_array(level.aszarr(level=0), mode="r")
    if level.sizes["width"] * level.sizes["height"] > MAX_UNTILED_PIXELS:
        raise BadInputError(TOO_LARGE)
    return level.asarray()
