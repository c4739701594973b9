import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from renal_assets.demo.biopsy import write_slide
from renal_assets.errors import BadInputError
from renal_assets.imaging.readers import open_slide
from renal_assets_tests.imaging import formats
from renal_assets_tests.support import shared, small_core

WITH_PIXEL_SIZE = ["pyramid", "svs", "ome", "ome_named_tif", "ome_channels", "scn", "mrxs"]
PLAIN = ["plain_png", "plain_jpeg", "plain_tiff_16_bit"]


@pytest.fixture(scope="module")
def pixels():
    return np.ascontiguousarray(small_core(0)[:1280, :1792])


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize("name", WITH_PIXEL_SIZE + PLAIN)
def test_every_format_gives_the_same_tissue_in_microns(name, pixels, tmp_path):
    path = getattr(formats, name)(tmp_path, pixels)
    left, top = formats.OFFSET if name in ("scn", "mrxs") else (0, 0)
    with open_slide(path, 0.5 if name in PLAIN else None) as slide:
        assert slide.mpp == pytest.approx((0.5, 0.5))
        assert slide.bounds == (left, top, 1792, 1280)
        fine = slide.read(left + 400, top + 300, 256, mpp=0.5)
        coarse = slide.read(left + 400, top + 300, 128, mpp=2.0)
        unscanned = slide.read(left - 128, top - 128, 128, mpp=0.5)
    assert difference(fine, pixels[300:556, 400:656]) < 4
    expected = cv2.resize(pixels[300:812, 400:912], (128, 128), interpolation=cv2.INTER_AREA)
    assert difference(coarse, expected) < 8
    assert (unscanned == 255).all()


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_image_needs_its_pixel_size(name, pixels, tmp_path):
    with pytest.raises(BadInputError, match="mpp column"):
        open_slide(getattr(formats, name)(tmp_path, pixels))


def test_72_dpi_is_not_believed(pixels, tmp_path):
    write_slide(tmp_path / "a.tif", pixels, mpp=25400 / 72)
    with pytest.raises(BadInputError, match=r"352\.8 µm.*mpp column"):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["svs", "ome", "plain_png", "plain_jpeg", "plain_tiff_16_bit"])
@pytest.mark.parametrize("kept", [0, 6, 0.5])
def test_a_truncated_file_is_bad_input(name, kept, pixels, tmp_path):
    path = getattr(formats, name)(tmp_path, pixels)
    data = path.read_bytes()
    path.write_bytes(data[: kept if isinstance(kept, int) else int(kept * len(data))])
    with pytest.raises(BadInputError, match="again"), open_slide(path, 0.5) as slide:
        slide.read_box(slide.bounds, (1792, 1280))


def test_greyscale_is_refused(pixels, tmp_path):
    Image.fromarray(pixels[..., 0]).save(tmp_path / "a.png")
    tifffile.imwrite(tmp_path / "a.tif", pixels[..., 0], tile=(256, 256))
    for name in ("a.png", "a.tif"):
        with pytest.raises(BadInputError, match="brightfield RGB"):
            open_slide(tmp_path / name, 0.5)


def test_a_large_read_is_stitched_without_seams_and_a_huge_one_refused(tmp_path):
    ramp = (np.add.outer(np.arange(300), np.arange(5000)) % 251).astype(np.uint8)
    pixels = np.dstack([ramp] * 3)
    with open_slide(formats.svs(tmp_path, pixels)) as slide:
        assert (slide.read_box(slide.bounds, (5000, 300)) == pixels).all()
        with pytest.raises(ValueError, match="at most"):
            slide.read(0, 0, 10_000, 0.5)


def test_a_pixel_size_within_two_percent_is_not_resampled(pixels, tmp_path):
    with open_slide(formats.plain_png(tmp_path, pixels), 0.495) as slide:
        assert (slide.read(300, 300, 256, 0.5) == pixels[300:556, 300:556]).all()
        assert slide.extent(256, 0.55) == (284, 284)


def test_a_dicom_header_that_calls_ycbcr_rgb_gives_true_colours():
    folder = shared("data/formats/slides")
    with (
        open_slide(folder / "CMU-1-Small-Region.svs") as svs,
        open_slide(folder / "cmu-1-dicom") as dicom,
    ):
        assert difference(svs.read(900, 900, 512, 0.5), dicom.read(900, 900, 512, 0.5)) < 8
        colours = [slide.read_box(slide.bounds, (139, 185)).mean((0, 1)) for slide in (svs, dicom)]
    assert colours[0] == pytest.approx(colours[1], abs=2)
