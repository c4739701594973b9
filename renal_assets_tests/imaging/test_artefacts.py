"""Imitated faults of the glass, about a core cut from a real section."""

import cv2
import numpy as np
import pytest

from renal_assets.imaging.odd_pieces import widest_difference
from renal_assets.imaging.overview import SlideMask, read_overview
from renal_assets.imaging.readers import open_slide
from renal_assets.imaging.sections import pieces_of
from renal_assets.imaging.tissue import TISSUE, find_tissue
from renal_assets_tests.support import shared

CORE = np.s_[60:150, 100:500]


@pytest.fixture(scope="module")
def tissue():
    with open_slide(shared("data/hubmap/slides/0486052bb.tif")) as slide:
        return slide.read_box((3600, 1000, 1600, 1600), (400, 400)) / 225


def tiles_in(light):
    noise = np.random.default_rng(0).normal(0, 0.7, light.shape)
    labels = find_tissue((244 * light + noise).clip(0, 255).astype(np.uint8)).labels
    grid = SlideMask(labels, (0, 0, *labels.shape[::-1])).grid(16, 16, 0.25)
    return dict(zip(map(tuple, grid.corners.tolist()), grid.tissue_fraction, strict=True))


def bubbles(light):
    rim = np.zeros(light.shape[:2])
    for centre, radius, width in (((150, 260), 50, 5), ((400, 250), 12, 4), ((540, 200), 30, 8)):
        cv2.circle(rim, centre, radius, 1, width)
    return light * (1 - 0.7 * cv2.GaussianBlur(rim, (0, 0), 1))[..., None]


def stitching_shadows(light):
    ys, xs = np.indices(light.shape[:2]) % 110 / 55 - 1
    return light * (1 - 0.07 * (xs**4 + ys**4))[..., None]


def coverslip(light):
    edge = cv2.line(np.zeros(light.shape[:2]), (0, 250), (600, 290), 1, 16)
    return light * (1 - 0.35 * cv2.GaussianBlur(edge, (0, 0), 1))[..., None]


FAULTS = {
    "bubbles": bubbles,
    "stitching shadows": stitching_shadows,
    "coverslip": coverslip,
    "dim": lambda light: light * 0.55,
    "yellowed": lambda light: light * (0.98, 0.93, 0.76),
    "faint": lambda light: light**0.25,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_no_tile_is_false_or_lost(fault, tissue):
    light = np.ones((340, 600, 3))
    light[CORE] = tissue[:90].clip(0, 1)
    clean, found = tiles_in(light), tiles_in(FAULTS[fault](light))
    assert {tile for tile, share in clean.items() if share > 0.5} <= found.keys()
    assert all(84 < x < 500 and 44 < y < 150 for x, y in found)


def test_glass_between_the_tissue_and_the_border_is_no_lumen(tissue):
    light = tissue[:96, :96].clip(0, 1)
    light[:16, :16] = 1
    assert tiles_in(light).get((0, 0), 0) < 0.3


@pytest.mark.parametrize(
    "case", ["coverslip", "dim-glass", "streaky-ink", "very-faint", "yellow-glass"]
)
def test_the_same_core_under_each_fault(case):
    with open_slide(shared(f"cases/slides/{case}/a.tif")) as slide:
        labels = find_tissue(*read_overview(slide)).labels
        grid = SlideMask(labels, slide.bounds).grid(64, 64, 0.7)
    assert len(grid) == pytest.approx(156 if case == "very-faint" else 130, abs=3)


@pytest.mark.parametrize("other", ["another core", "a wedge", "other dyes", "a scar"])
def test_a_piece_unlike_the_rest(other, tissue):
    light = np.ones((600, 600, 3))
    light[CORE] = tissue[:90]
    height = 300 if other == "a wedge" else 90
    dyes = (1.6, 0.8, 0.8) if other == "other dyes" else 1
    light[200 : 200 + height, 100:500] = tissue[100 : 100 + height] ** dyes
    picture = (255 * light.clip(0, 1)).astype(np.uint8)
    mask = SlideMask(find_tissue(picture).labels, (0, 0, 600, 600))
    cortex = mask.labels == TISSUE
    scarred = cortex & (np.arange(600)[:, None] >= 200) & (other == "a scar")
    value, limit, _ = widest_difference(pieces_of(mask)[0], cortex, scarred, picture, 8.0)
    is_odd = value > limit
    assert is_odd == (other != "another core")
