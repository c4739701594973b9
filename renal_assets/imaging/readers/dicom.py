"""What OpenSlide does not tell us about a DICOM folder."""

import io
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import pydicom
from PIL.JpegImagePlugin import JpegImageFile
from pydicom.encaps import generate_fragments, parse_basic_offsets
from pydicom.misc import is_dicom
from pydicom.uid import JPEGBaseline8Bit

from renal_assets.errors import BadInputError

_PIXEL_DATA_HEADER_BYTES = 12


@dataclass(frozen=True)
class DicomSeries:
    """`entry` is the file to open. Levels of `ycbcr_widths` come out of OpenSlide as YCbCr.

    `spacings` has the pixel size of the level of each width.
    """

    entry: Path
    ycbcr_widths: frozenset[int] = frozenset()
    spacings: dict[int, float] = field(default_factory=dict)

    def downsample(self, width: int, full_width: int, by_size: float) -> float:
        """OpenSlide goes `by_size`, which is wrong for a level that is padded to whole tiles."""
        if not (self.spacings.get(width) and self.spacings.get(full_width)):
            return by_size
        stated = self.spacings[width] / self.spacings[full_width]
        is_padded = abs(stated - by_size) * width > 2 * by_size and 0.9 < stated / by_size < 4
        return stated if is_padded and stated > 1 else by_size


def inspect_series(folder: Path) -> DicomSeries:
    """Read the headers of a folder that holds one slide."""
    files = sorted(f for f in folder.iterdir() if f.name[0] != "." and _is_part(f))
    series, widths, spacings = set(), set(), {}
    for file in files:
        with file.open("rb") as stream:
            header = pydicom.dcmread(stream, stop_before_pixels=True)
            series.add(header.get("SeriesInstanceUID"))
            with suppress(AttributeError, IndexError, TypeError):
                measures = header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
                if "VOLUME" in header.ImageType:
                    spacings[header.TotalPixelMatrixColumns] = float(measures.PixelSpacing[1])
            if _is_ycbcr_called_rgb(header, stream):
                widths.add(header.TotalPixelMatrixColumns)
    if len(series) != 1:
        raise BadInputError(
            f"The folder holds {len(series)} DICOM series. Give each slide a folder of its own."
        )
    return DicomSeries(files[0], frozenset(widths), spacings)


def _is_part(file: Path) -> bool:
    return file.suffix.lower() == ".dcm" or (
        file.is_file() and file.name != "DICOMDIR" and is_dicom(file)
    )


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
