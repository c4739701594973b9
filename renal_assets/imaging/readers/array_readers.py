"""OME-TIFF, and plain regions saved as TIFF, PNG or JPEG."""

import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import zarr
from PIL import Image

from renal_assets.errors import BadInputError
from renal_assets.imaging.readers.base import Level, Pixels, SlideReader, on_white

MAX_UNTILED_PIXELS = 80_000_000
_MICRONS_PER_UNIT = {"µm": 1.0, "um": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
_NOT_COLOUR = (
    "This is a greyscale, fluorescence or multi-plane image. Only brightfield RGB can be scored."
)
_TOO_LARGE = (
    f"An image without tiles is limited to {MAX_UNTILED_PIXELS:,} pixels. "
    "Save it as a tiled, pyramidal TIFF or OME-TIFF."
)


@contextmanager
def _decoding() -> Iterator[None]:
    """Tell a decoder's complaints, which are final, from the disk's, which may pass."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise BadInputError(_TOO_LARGE) from error
    except (OSError, ValueError, RuntimeError, SyntaxError, IndexError, struct.error) as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise BadInputError(
            f"The file is damaged, incomplete or not an image ({error}). Copy it again."
        ) from error


class PictureReader(SlideReader):
    """A PNG or JPEG region. Its dots per inch say nothing of the tissue, and are ignored."""

    def __init__(self, path: Path) -> None:
        with _decoding(), Image.open(path) as image:
            if image.width * image.height > MAX_UNTILED_PIXELS:
                raise BadInputError(_TOO_LARGE)
            if Image.getmodebase(image.mode) == "L":
                raise BadInputError(_NOT_COLOUR)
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
        with _decoding(), ExitStack() as opened:
            tiff = opened.enter_context(tifffile.TiffFile(path))
            series = _main_series(tiff)
            self._channels_first = series.axes[0] != "Y"
            shapes = [(level.sizes["width"], level.sizes["height"]) for level in series.levels]
            self.levels = tuple(Level(w, h, shapes[0][0] / w) for w, h in shapes)
            self.bounds = (0, 0, *shapes[0])
            self.stated_mpp = _ome_mpp(tiff, tiff.series.index(series))
            self._arrays = [_open_level(series, index) for index in range(len(shapes))]
            self._opened = opened.pop_all()

    @staticmethod
    def is_better_for(path: Path) -> bool:
        """Whether OpenSlide would miss this tiled TIFF's OME metadata, levels or channels."""
        with _decoding(), tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            return bool(tiff.is_ome or page.subifds or page.axes != "YXS" or page.dtype != np.uint8)

    def _read_level(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        window = (slice(y, y + height), slice(x, x + width))
        with _decoding():
            if self._channels_first:
                pixels = np.moveaxis(self._arrays[level][(slice(None), *window)], 0, -1)
            else:
                pixels = self._arrays[level][window]
        if pixels.dtype == np.uint16:
            pixels = pixels >> 8
        return on_white(np.ascontiguousarray(pixels, np.uint8))

    def close(self) -> None:
        self._opened.close()


def _main_series(tiff: tifffile.TiffFile) -> tifffile.TiffPageSeries:
    series, *others = sorted(tiff.series, key=lambda image: image.size, reverse=True)
    extras = ("label", "macro", "overview", "thumbnail")
    for other in others:
        if other.size > series.size / 10 and not any(e in other.name.lower() for e in extras):
            raise BadInputError("The file holds several scans. Export each to a file of its own.")
    colour = series.keyframe.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
    rgb_samples = series.axes in ("YXS", "SYX") and colour
    rgb_channels = series.axes == "CYX" and series.shape[0] == 3
    if not (rgb_samples or rgb_channels):
        raise BadInputError(_NOT_COLOUR)
    if series.dtype not in (np.uint8, np.uint16):
        raise BadInputError(f"The pixels are {series.dtype}. Save the image as 8-bit RGB.")
    page = series.keyframe
    ends = np.add(page.dataoffsets, page.databytecounts)
    if page.parent is tiff and ends.max() > tiff.filehandle.size:
        raise BadInputError("The file is incomplete: its image data is cut short. Copy it again.")
    return series


def _open_level(series: tifffile.TiffPageSeries, index: int) -> Any:
    level = series.levels[index]
    if level.keyframe.is_tiled:
        return zarr.open_array(series.aszarr(level=index), mode="r")
    if level.sizes["width"] * level.sizes["height"] > MAX_UNTILED_PIXELS:
        raise BadInputError(_TOO_LARGE)
    return level.asarray()


def _ome_mpp(tiff: tifffile.TiffFile, index: int) -> tuple[float, float] | None:
    if not tiff.ome_metadata:
        return None
    images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
    pixels = (images[index] if isinstance(images, list) else images)["Pixels"]
    try:
        x, y = (
            float(pixels[size]) * _MICRONS_PER_UNIT[pixels.get(f"{size}Unit", "µm")]
            for size in ("PhysicalSizeX", "PhysicalSizeY")
        )
    except (KeyError, ValueError):
        return None
    return x, y
