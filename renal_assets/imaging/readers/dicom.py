"""What OpenSlide does not tell us about a DICOM folder."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pydicom
from PIL.JpegImagePlugin import JpegImageFile
from pydicom.encaps import generate_fragments, parse_basic_offsets
from pydicom.uid import JPEGBaseline8Bit

from renal_assets.errors import BadInputError

_PIXEL_DATA_HEADER_BYTES = 12


@dataclass(frozen=True)
class DicomSeries:
    """`entry` is the file to open. Levels of `ycbcr_widths` come out of OpenSlide as YCbCr."""

    entry: Path
    ycbcr_widths: frozenset[int]


def inspect_series(folder: Path) -> DicomSeries:
    """Read the headers of a folder that holds one slide."""
    files = sorted(f for f in folder.iterdir() if f.suffix.lower() == ".dcm" and f.name[0] != ".")
    series, widths = set(), set()
    for file in files:
        with file.open("rb") as stream:
            header = pydicom.dcmread(stream, stop_before_pixels=True)
            series.add(header.get("SeriesInstanceUID"))
            if _is_ycbcr_called_rgb(header, stream):
                widths.add(header.TotalPixelMatrixColumns)
    if len(series) != 1:
        raise BadInputError(
            f"The folder holds {len(series)} DICOM series. Give each slide a folder of its own."
        )
    return DicomSeries(files[0], frozenset(widths))


def _is_ycbcr_called_rgb(header: pydicom.Dataset, stream: BinaryIO) -> bool:
    """Some converters write RGB in the header over JFIF frames, and OpenSlide believes it."""
    if (
        header.get("PhotometricInterpretation") != "RGB"
        or header.file_meta.get("TransferSyntaxUID") != JPEGBaseline8Bit
        or "VOLUME" not in header.get("ImageType", ())
    ):
        return False
    stream.seek(_PIXEL_DATA_HEADER_BYTES, io.SEEK_CUR)
    try:
        parse_basic_offsets(stream)
        frame = JpegImageFile(io.BytesIO(next(generate_fragments(stream))))
    except (ValueError, SyntaxError, StopIteration) as error:
        raise BadInputError("A DICOM file is damaged or incomplete. Copy it again.") from error
    if "adobe_transform" in frame.info:
        return bool(frame.info["adobe_transform"] == 1)
    return "jfif" in frame.info and bytes(component[0] for component in frame.layer) != b"RGB"
