"""Sound files from other programs: each is read rightly, or refused with its true cause."""

import shutil

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from renal_assets.errors import BadInputError
from renal_assets.imaging.readers import open_slide
from renal_assets.study.discovery import find_files, parts_of
from renal_assets_tests.imaging import formats
from renal_assets_tests.support import shared, small_core

TILED = {"tile": (256, 256), "photometric": "rgb"}
PER_CM = {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER", "metadata": None}


@pytest.fixture(scope="module")
def pixels():
    return np.ascontiguousarray(small_core(0)[256:1024, 256:1280])


def error_of(path, pixels, origin=(0, 0)):
    with open_slide(path) as slide:
        return np.abs(slide.read(*origin, 512, 0.5).astype(int) - pixels[:512, :512]).mean()


@pytest.mark.parametrize(
    ("compression", "orientation"),
    [("jpeg2000", 1), ("webp", 1), ("jpegxl", 1), ("zlib", 4), ("jpeg", 3)],
)
def test_a_tiled_tiff_is_read_as_stored(compression, orientation, pixels, tmp_path):
    tags = [(274, "H", 1, orientation)]
    tifffile.imwrite(
        tmp_path / "a.tif", pixels, compression=compression, extratags=tags, **TILED, **PER_CM
    )
    assert error_of(tmp_path / "a.tif", pixels) < 5
    assert open_slide(tmp_path / "a.tif").orientation == orientation


def test_imagejs_calibration_and_a_link_to_an_mrxs(pixels, tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", pixels, imagej=True, resolution=(2, 2), metadata={"unit": "micron"}
    )
    assert error_of(tmp_path / "a.tif", pixels) == 0
    (tmp_path / "link.mrxs").symlink_to(formats.mrxs(tmp_path, pixels))
    assert error_of(tmp_path / "link.mrxs", pixels, formats.OFFSET) < 5


def test_flattened_levels_are_levels_and_a_small_second_scene_is_not_dropped(pixels, tmp_path):
    def write(second, mpp):
        with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
            for image, size in ((pixels, 0.5), (second, mpp)):
                tiff.write(image, metadata={"PhysicalSizeX": size, "PhysicalSizeY": size}, **TILED)
        return tmp_path / "a.ome.tif"

    with open_slide(write(half := cv2.resize(pixels, (512, 384)), 1.0)) as slide:
        assert (slide.read(0, 0, 256, 1.0) == half[:256, :256]).all()
    with pytest.raises(BadInputError, match="several scans"):
        open_slide(write(pixels[:256, :200], 0.5))


def test_the_true_cause_is_given(pixels, tmp_path):
    Image.fromarray(pixels).convert("CMYK").save(tmp_path / "cmyk.tif")
    tifffile.imwrite(
        tmp_path / "planes.ome.tif", np.stack([pixels] * 2), metadata={"axes": "ZYXS"}, **TILED
    )
    xmp = b'<iScan Magnification="20" ScanRes="0.5" ScannerModel="VENTANA DP 200"/>'
    tifffile.imwrite(
        tmp_path / "dp200.bif",
        pixels,
        description="level=1",
        extratags=[(700, "B", len(xmp), xmp)],
        metadata=None,
        **TILED,
    )
    (tmp_path / "a.czi").write_bytes(b"ZISRAWFILE" + bytes(600))
    causes = {
        "cmyk.tif": "as RGB",
        "planes.ome.tif": "2 focal planes",
        "dp200.bif": "is whole",
        "a.czi": "JPEG XR",
    }
    for name, cause in causes.items():
        with pytest.raises(BadInputError, match=cause):
            open_slide(tmp_path / name, 0.5)


def test_padded_dicom_levels_in_files_with_no_extension(tmp_path):
    (folder := tmp_path / "slides" / "a").mkdir(parents=True)
    for path in shared("cases/slides/padded-dicom-levels/a").iterdir():
        shutil.copyfile(path, folder / f"1.2.840.{path.stem}")
    assert (find_files(tmp_path)[0], len(parts_of(folder))) == ({"a": [folder]}, 2)
    with open_slide(folder) as slide:
        fine = cv2.resize(slide.read(1200, 400, 256, 2.0), (64, 64), interpolation=cv2.INTER_AREA)
        assert np.abs(slide.read(1200, 400, 64, 8.0).astype(int) - fine).mean() < 10
