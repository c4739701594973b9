import cv2
import numpy as np
import pytest
import shapely
from PIL import Image

from renal_assets.demo.biopsy import draw_biopsy
from renal_assets.errors import BadInputError
from renal_assets.imaging.focus import blurred_share
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.reinhard import ColourStatistics, Reinhard
from renal_assets.imaging.tissue import ARTEFACT, TISSUE, find_tissue
from renal_assets_tests.support import shared, small_core

WHITE = (255.0, 255.0, 255.0)
INKS = {"blue": (30, 70, 170), "green": (40, 150, 100), "black": (25, 25, 25), "red": (200, 40, 50)}


def shrink(pixels, factor):
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def on_glass(core, strength=1.0):
    """A 4 mm overview with the core at row 50, column 20."""
    overview = np.full((300, 500, 3), 244.0)
    area = np.s_[50 : 50 + core.shape[0], 20 : 20 + core.shape[1]]
    overview[area] = 244 * (core / 240).clip(0.01, 1) ** strength
    return overview, area


def labels_of(overview):
    noise = np.random.default_rng(0).normal(0, 0.7, overview.shape)
    return find_tissue((overview + noise).clip(0, 255).astype(np.uint8)).labels


def add_stroke(overview, start, end, colour):
    cover = cv2.line(np.zeros(overview.shape[:2]), start, end, 1, 36)
    streaks = cv2.GaussianBlur(np.random.default_rng(1).normal(size=cover.shape), (0, 0), 4)
    overview *= (np.array(colour) / 255) ** (cv2.GaussianBlur(cover, (0, 0), 2) * (1 + streaks))[
        ..., None
    ]
    return cover > 0


@pytest.fixture(scope="module")
def scarred_core():
    return shrink(draw_biopsy(0.95, 0, length_um=3000, width_um=400)[0][256:-256, 256:-256], 16)


@pytest.mark.parametrize("stain", ["he", "pas", "sil", "tri"])
@pytest.mark.parametrize("strength", [1.0, 0.4])
def test_thin_pale_cores_of_real_tissue_are_found_in_each_stain(stain, strength):
    files = sorted(shared("data/structures").glob(f"[dp]t/{stain}/*.jpg"))
    patches = [shrink(np.asarray(Image.open(file).convert("RGB")), 8) for file in files]
    overview, area = on_glass(np.hstack(patches), strength)
    tissue = labels_of(overview) == TISSUE
    assert tissue[area].mean() > 0.85
    assert tissue.sum() < 1.15 * tissue[area].size


def test_blue_collagen_is_tissue(scarred_core):
    overview, area = on_glass(scarred_core)
    assert (labels_of(overview)[area] == TISSUE).mean() > 0.98


@pytest.mark.parametrize("ink", INKS)
def test_pen_and_black_margins_are_not_tissue(ink, scarred_core):
    overview, area = on_glass(scarred_core)
    stroke = add_stroke(overview, (40, 220), (400, 190), INKS[ink])
    overview[:, -25:] = 0
    labels = labels_of(overview)
    assert (labels[stroke] == ARTEFACT).mean() > 0.95
    assert (labels[area] == TISSUE).mean() > 0.98
    assert not (labels[110:] == TISSUE).any()
    assert not (labels[:, -30:] == TISSUE).any()


def test_a_stroke_is_followed_across_the_core(scarred_core):
    overview, area = on_glass(scarred_core)
    stroke = add_stroke(overview, (200, 0), (210, 250), INKS["blue"])
    labels = labels_of(overview)
    assert (labels[area][stroke[area]] == TISSUE).mean() < 0.05
    assert (labels[area][:, :140] == TISSUE).mean() > 0.98


def test_blank_glass_has_no_tissue_and_a_dark_field_is_refused():
    assert not labels_of(np.full((200, 200, 3), 235.0)).any()
    glow = np.zeros((200, 200, 3))
    glow[50:150, 50:150, 1] = 180
    with pytest.raises(BadInputError, match="fluorescence"):
        labels_of(glow)


def test_the_grid_keeps_whole_clean_tiles_in_slide_coordinates():
    labels = np.zeros((20, 45), np.uint8)
    labels[:10, 4:] = TISSUE
    mask = SlideMask(labels, bounds=(1000, 2000, 450, 200))
    grid = mask.without(shapely.box(1290, 2000, 1330, 2100)).grid(100, 100, min_tissue=0.5)
    assert grid.corners.tolist() == [[1000, 2000], [1100, 2000]]
    assert grid.tissue_fraction.tolist() == [0.6, 1.0]
    assert grid.mostly_inside(shapely.box(1060, 0, 1160, 9000)).tolist() == [False, True]


@pytest.mark.parametrize("stain", ["he", "pas", "sil", "tri"])
def test_blur_is_told_from_real_sharp_tissue(stain):
    files = shared("data/structures").glob(f"[dp]t/{stain}/*.jpg")
    sharp = [np.asarray(Image.open(file).convert("RGB")) for file in files]
    assert blurred_share(sharp) == 0
    assert blurred_share([cv2.GaussianBlur(patch, (0, 0), 2) for patch in sharp]) > 0.8


def test_reinhard_brings_a_weak_stain_to_the_target_and_whitens_glass():
    strong = small_core(0)
    weak = (243 * (strong / 243) ** np.array([0.6, 0.7, 0.8])).clip(0, 255).astype(np.uint8)
    glass = (243.0, 242.0, 244.0)
    target = ColourStatistics.of(strong, glass)
    results = [
        Reinhard(ColourStatistics.of(p, glass), target, glass).transform(p) for p in (strong, weak)
    ]
    core = np.s_[300:-300, 300:-300]
    before = np.abs(strong[core].astype(int) - weak[core]).mean()
    assert np.abs(results[0][core].astype(int) - results[1][core]).mean() < before / 3
    assert results[1][:100].min() >= 253


def test_reinhard_survives_one_flat_colour():
    flat = np.full((32, 32, 3), (200, 120, 180), np.uint8)
    target = ColourStatistics.of(small_core(0), WHITE)
    result = Reinhard(ColourStatistics.of(flat, WHITE), target, WHITE).transform(flat)
    assert ColourStatistics.of(result, WHITE).mean == pytest.approx(target.mean, abs=2)
