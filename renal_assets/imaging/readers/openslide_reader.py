"""Scanners' formats: SVS, NDPI, MRXS, SCN, DICOM and tiled TIFF."""

import errno
import os
import re
from pathlib import Path

import numpy as np
import openslide
from PIL import Image
from pydicom.errors import InvalidDicomError

from renal_assets.errors import BadInputError, DamagedRegionError
from renal_assets.imaging.readers.base import Level, Pixels, SlideReader, on_white
from renal_assets.imaging.readers.dicom import DicomSeries, inspect_series
from renal_assets.imaging.readers.jpeg_tiles import JpegTiles
from renal_assets.imaging.readers.profiles import to_srgb
from renal_assets.imaging.readers.tiff_contents import require_whole

_SCANNER = (
    *("openslide.vendor", "tiff.Model", "aperio.ScanScope ID", "hamamatsu.NDP.S/N"),
    *("leica.device-model", "dicom.ManufacturerModelName", "dicom.DeviceSerialNumber"),
)


class OpenSlideReader(SlideReader):
    """A slide that OpenSlide reads. Label and macro images are never opened."""

    def __init__(self, path: Path) -> None:
        try:
            _require_own_files(path)
            self._series = inspect_series(path) if path.is_dir() else DicomSeries(_entry(path))
            self._slide = openslide.OpenSlide(self._series.entry)
        except (openslide.OpenSlideError, InvalidDicomError) as error:
            _raise_if_passing(error, path)
            raise BadInputError(_why_refused(path, error)) from error
        self.levels = tuple(
            Level(*size, self._series.downsample(size[0], self._slide.dimensions[0], downsample))
            for size, downsample in zip(
                self._slide.level_dimensions, self._slide.level_downsamples, strict=True
            )
        )
        stated, self._downsamples = self._slide.properties, self._slide.level_downsamples
        profile = self._slide.color_profile
        self._to_srgb = to_srgb(profile.tobytes() if profile else None)
        direct = stated["openslide.vendor"] in ("aperio", "generic-tiff")
        self._jpeg = JpegTiles(path, self.levels) if direct else None
        names = dict.fromkeys(stated.get(key, "").strip() for key in _SCANNER)
        self.scanner = " ".join(n for n in names if n not in ("", "generic-tiff", "dicom")) or None
        self.bounds = (
            int(stated.get("openslide.bounds-x", 0)),
            int(stated.get("openslide.bounds-y", 0)),
            int(stated.get("openslide.bounds-width", self.levels[0].width)),
            int(stated.get("openslide.bounds-height", self.levels[0].height)),
        )
        if "openslide.mpp-x" in stated and "openslide.mpp-y" in stated:
            self.stated_mpp = float(stated["openslide.mpp-x"]), float(stated["openslide.mpp-y"])
            offsets = [stated.get(f"hamamatsu.{axis}OffsetFromSlideCentre") for axis in "XY"]
            if offsets[0] and offsets[1]:
                across, down = (1 / (1000 * side) for side in self.stated_mpp)
                left = self.levels[0].width / 2 - float(offsets[0]) * across
                top = self.levels[0].height / 2 - float(offsets[1]) * down
                self.from_nanometres = across, 0, 0, down, left, top

    def _read_level(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        if self._jpeg and (pixels := self._jpeg.read(level, x, y, width, height)) is not None:
            return pixels
        downsample = self._downsamples[level]
        corner = round(x * downsample), round(y * downsample)
        try:
            region = self._slide.read_region(corner, level, (width, height))
        except openslide.OpenSlideError:
            region = self._read_anew(corner, level, (width, height))
        if self.levels[level].width in self._series.ycbcr_widths:
            *colour, alpha = region.split()
            region = Image.merge("YCbCr", colour).convert("RGB")
            region.putalpha(alpha)
        return on_white(np.asarray(region))

    def _read_anew(self, corner: tuple[int, int], level: int, size: tuple[int, int]) -> Image.Image:
        """After one error a handle fails every read, perhaps for another thread's tile."""
        try:
            fresh = openslide.OpenSlide(self._series.entry)
            region = fresh.read_region(corner, level, size)
        except openslide.OpenSlideError as error:
            _raise_if_passing(error, self._series.entry)
            raise DamagedRegionError(
                f"The image data is damaged ({error}). Copy the file again, or rescan the slide."
            ) from error
        self._slide = fresh
        return region

    def close(self) -> None:
        self._slide.close()
        if self._jpeg:
            self._jpeg.close()


def _entry(path: Path) -> Path:
    """An MRXS's data lie beside the file, and not beside a link to it."""
    return path.resolve() if path.suffix.lower() == ".mrxs" else path


def _why_refused(path: Path, error: Exception) -> str:
    export = "Export it as OME-TIFF or SVS."
    if path.suffix.lower() == ".czi":
        return (
            "OpenSlide reads only whole, brightfield CZI files that are not in JPEG XR "
            f"({error}). {export}"
        )
    if path.suffix.lower() == ".mrxs" and not _entry(path).with_suffix("").is_dir():
        return "An MRXS file needs the folder of the same name beside it. Copy that too."
    if path.suffix.lower() in (".svs", ".bif", ".scn", ".tif", ".tiff"):
        require_whole(path)
        return f"The file is whole, but OpenSlide cannot read this kind of it ({error}). {export}"
    return f"The file is damaged, incomplete or not a slide ({error}). Copy it again."


def _raise_if_passing(error: Exception, path: Path) -> None:
    """OpenSlide words the disk's errors like a damaged file's."""
    for code in (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EACCES, errno.EMFILE):
        if os.strerror(code) in str(error):
            raise OSError(code, os.strerror(code)) from error
    if not path.is_dir():
        with path.open("rb") as stream:
            stream.read(1)


def _require_own_files(path: Path) -> None:
    """An MRXS names its data files, and OpenSlide would follow a name out of the folder."""
    index = path.resolve().with_suffix("") / "Slidedat.ini"
    if path.suffix.lower() == ".mrxs" and index.exists():
        with index.open("rb") as stream:
            if re.search(rb"(?im)^\s*(FILE_\d+|INDEXFILE)\s*=.*[/\\]", stream.read(10_000_000)):
                raise BadInputError("The slide's Slidedat.ini names a file outside its folder.")
