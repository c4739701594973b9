"""Which of a TIFF's images are the scan and its levels, and how large a pixel is."""

from pathlib import Path

import numpy as np
import tifffile

from renal_assets.errors import BadInputError
from renal_assets.imaging.readers.tiff_checks import decoding, require_sound

Series = tifffile.TiffPageSeries
RGB = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
NOT_COLOUR = (
    "This is a greyscale, fluorescence or multi-plane image. Only brightfield RGB can be scored."
)
_MICRONS = {"µm": 1.0, "um": 1.0, "micron": 1.0, "microns": 1.0, "\\u00B5m": 1.0}
_MICRONS |= {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
_EXTRAS = ("label", "macro", "overview", "thumbnail", "preview")


def pyramid_of(tiff: tifffile.TiffFile) -> list[Series]:
    """The scan's levels, finest first. Bio-Formats may write each as an image of its own."""
    scan, *others = sorted(tiff.series, key=lambda image: image.size, reverse=True)
    _require_one_colour_plane(scan)
    levels, own = list(scan.levels), pixel_size(tiff, scan)
    for other in (image for image in others if not any(e in image.name.lower() for e in _EXTRAS)):
        across, down = (scan.sizes[side] / other.sizes[side] for side in ("width", "height"))
        is_whole = across > 1.9 and abs(across / round(across) - 1) < 0.02
        size = pixel_size(tiff, other)
        is_as_fine = bool(own and size and size[0] < 1.5 * own[0])
        if abs(across / down - 1) < 0.02 and (other.keyframe.is_reduced or is_whole):
            fits = (other.axes, other.dtype) == (scan.axes, scan.dtype)
            levels += other.levels if fits and len(scan.levels) == 1 else []
        elif is_as_fine or other.size > scan.size / 10:
            raise BadInputError("The file holds several scans. Export each to a file of its own.")
    for level in levels:
        require_sound(level.keyframe)
    return sorted(levels, key=lambda level: level.size, reverse=True)


def _require_one_colour_plane(scan: Series) -> None:
    if scan.keyframe.photometric in (tifffile.PHOTOMETRIC.PALETTE, tifffile.PHOTOMETRIC.SEPARATED):
        raise BadInputError(
            "The colours are stored as CMYK or as a palette. Save the image as RGB."
        )
    is_colour = scan.keyframe.photometric in RGB
    if is_colour and len(scan.shape) > 3:
        raise BadInputError(
            f"The file holds {scan.shape[0]} focal planes or pages. Export the sharpest alone, as "
            "OME-TIFF."
        )
    if not (
        (is_colour and scan.axes in ("YXS", "SYX")) or (scan.axes, scan.shape[0]) == ("CYX", 3)
    ):
        raise BadInputError(NOT_COLOUR)
    if scan.dtype not in (np.uint8, np.uint16):
        raise BadInputError(f"The pixels are {scan.dtype}. Save the image as 8-bit RGB.")


def pixel_size(tiff: tifffile.TiffFile, image: Series) -> tuple[float, float] | None:
    """In µm. A plain picture's resolution is that of a print, unless ImageJ has calibrated it."""
    try:
        if tiff.ome_metadata:
            images = tifffile.xml2dict(tiff.ome_metadata, sep="\0")["OME"]["Image"]
            pixels = (images[tiff.series.index(image)] if isinstance(images, list) else images)[
                "Pixels"
            ]
            x, y = (
                float(str(pixels[size]).replace(",", "."))
                * _MICRONS[pixels.get(f"{size}Unit", "µm")]
                for size in ("PhysicalSizeX", "PhysicalSizeY")
            )
        elif tiff.imagej_metadata:
            x, y = (_MICRONS[tiff.imagej_metadata["unit"]] / n for n in image.keyframe.resolution)
        elif image.keyframe.is_tiled and image.keyframe.resolutionunit != tifffile.RESUNIT.NONE:
            x, y = (1 / n for n in image.keyframe.get_resolution(tifffile.RESUNIT.MICROMETER))
        else:
            return None
    except (LookupError, ValueError, ZeroDivisionError):
        return None
    return x, y


def require_whole(path: Path) -> None:
    """Of a TIFF that OpenSlide refuses: raises with the cause, unless that is OpenSlide's own."""
    with decoding(), tifffile.TiffFile(path) as tiff:
        for page in tiff.pages:
            require_sound(page.aspage())
        _require_one_colour_plane(max(tiff.series, key=lambda image: image.size))
