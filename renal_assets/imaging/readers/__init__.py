"""Open any supported slide."""

import signal
import subprocess
import sys
from pathlib import Path

import openslide

from renal_assets.errors import BadInputError
from renal_assets.imaging.readers.array_readers import PictureReader, TiffReader
from renal_assets.imaging.readers.base import Box, Pixels, SlideReader
from renal_assets.imaging.readers.openslide_reader import OpenSlideReader

__all__ = [
    "Box",
    "Pixels",
    "SlideReader",
    "believable",
    "open_slide",
    "read_picture",
    "require_opening",
]

_FINEST_MPP, _COARSEST_MPP = 0.05, 10.0
MAX_PIXELS = 200_000_000_000


def believable(mpp: tuple[float, float]) -> bool:
    """Whether a microscope could have this pixel size. A default of 72 dpi is 353 µm/px."""
    return all(_FINEST_MPP <= side <= _COARSEST_MPP for side in mpp)


def open_slide(path: Path | str, mpp: float | None = None) -> SlideReader:
    """Open a slide file or DICOM folder. `mpp` (µm/px) overrides the file's pixel size.

    Raises:
        BadInputError: The file is no brightfield slide, or has no believable pixel size.
    """
    reader = _reader_for(Path(path))
    if reader.levels[0].width * reader.levels[0].height > MAX_PIXELS:
        reader.close()
        raise BadInputError(f"A slide is limited to {MAX_PIXELS / 1e9:g} billion pixels.")
    size = reader.stated_mpp if mpp is None else (mpp, mpp)
    if size is None or not believable(size):
        reader.close()
        cause = (
            "The file does not state its pixel size."
            if size is None
            else f"A pixel size of {size[0]:.4g} µm is outside {_FINEST_MPP} to {_COARSEST_MPP} µm."
        )
        raise BadInputError(f"{cause} Give the microns per pixel in the mpp column of slides.csv.")
    reader.mpp = size
    return reader


def require_opening(path: Path) -> None:
    """Have OpenSlide open the file in another process first, since some malformed ones crash it."""
    if path.suffix.lower() in (".scn", ".bif", ".ndpi", ".mrxs", ".svslide", ".czi"):
        script = "import sys, openslide; openslide.OpenSlide(sys.argv[1])"
        ended = subprocess.run([sys.executable, "-P", "-c", script, path], capture_output=True)
        if -ended.returncode in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE):
            raise BadInputError("The file is malformed, and crashes OpenSlide. Export it again.")


def read_picture(path: Path) -> Pixels:
    """The whole of a small image, whatever its scale."""
    try:
        with PictureReader(path) as picture:
            return picture.read_box(picture.bounds, picture.bounds[2:])
    except (BadInputError, ValueError) as error:
        raise BadInputError(f"{path.name}: {error}") from error


def _reader_for(path: Path) -> SlideReader:
    if path.is_dir():
        return OpenSlideReader(path)
    if path.stat().st_size == 0:
        raise BadInputError("The file is empty. Copy it again.")
    name = path.name.lower()
    if name.endswith((".png", ".jpg", ".jpeg")):
        return PictureReader(path)
    if name.endswith((".ome.tif", ".ome.tiff", ".ome.btf")):
        return TiffReader(path)
    if name.endswith((".tif", ".tiff", ".btf")):
        vendor = openslide.OpenSlide.detect_format(path)
        if vendor is None or (vendor == "generic-tiff" and TiffReader.is_better_for(path)):
            return TiffReader(path)
    return OpenSlideReader(path)
