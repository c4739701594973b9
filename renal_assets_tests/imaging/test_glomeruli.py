import cv2
import numpy as np
import pytest
import shapely

from renal_assets.imaging import crops
from renal_assets.imaging.blocks import Blocks
from renal_assets.imaging.glomeruli import screen
from renal_assets.imaging.macenko import Macenko, Stains
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.readers import open_slide
from renal_assets.imaging.segmentation import LAYOUT, Segmentation
from renal_assets_tests.imaging import formats

WHITE = (255.0, 255.0, 255.0)


def dyed(vectors, strength):
    amounts = np.random.default_rng(0).gamma(0.7, 0.8, (64, 64, 2)) * strength
    return (255 * np.exp(-amounts @ np.array(vectors))).astype(np.uint8)


def test_macenko_maps_one_labs_dyes_to_anothers():
    ours = dyed([(0.65, 0.70, 0.29), (0.20, 0.90, 0.38)], (1, 1))
    theirs = dyed([(0.55, 0.65, 0.52), (0.30, 0.93, 0.20)], (0.6, 1.2))
    mapped = Macenko(Stains.of(theirs, WHITE), Stains.of(ours, WHITE), WHITE).transform(theirs)
    assert np.abs(mapped.astype(int) - ours).mean() < np.abs(theirs.astype(int) - ours).mean() / 4


@pytest.mark.parametrize("colour", [(255, 255, 255), (200, 120, 180), (0, 0, 0), (90, 90, 90)])
def test_macenko_leaves_one_colour_as_it_is(colour):
    flat = np.full((64, 64, 3), colour, np.uint8)
    assert Stains.of(flat, WHITE) is None
    target = Stains.of(dyed([(0.65, 0.70, 0.29), (0.20, 0.90, 0.38)], (1, 1)), WHITE)
    assert (Macenko(None, target, WHITE).transform(flat) == flat).all()


def test_trimming_views_and_patches():
    crop = np.random.default_rng(0).integers(0, 200, (384, 384, 3), np.uint8)
    assert (
        crops.trimmed(np.pad(crop, ((9, 0), (3, 40), (0, 0)), constant_values=250)) == crop
    ).all()
    assert len({view.tobytes() for view in crops.views(crop, 96, range(16))}) == 16
    turns = [
        {v.tobytes() for v in crops.views(c, 96, range(8))}
        for c in (crop, np.rot90(crop)[::-1].copy())
    ]
    assert turns[0] == turns[1]
    assert (crops.patches(crop)[6] == crop[96:192, 192:288]).all()


def test_screening_outlines():
    labels = np.ones((100, 100), np.uint8)
    labels[:, 50:] = 0
    drawn = {
        "lies on another outline": shapely.Point(205, 200).buffer(60),
        "is off the tissue": shapely.Point(800, 300).buffer(80),
        "is off the slide": shapely.Point(2000, 400),
        "is a line, not an outline": shapely.LineString([(0, 500), (90, 500)]),
        "is not 20 to 700 µm across": shapely.box(0, 600, 900, 900),
        None: shapely.Point(200, 200).buffer(80),
    }
    found = screen(
        [(g, "glomerulus") for g in drawn.values()], SlideMask(labels, (0, 0, 1000, 1000)), (1, 1)
    )
    assert {one.problem: one.geometry for one in found} == drawn


def test_outlines_cross_blocks_without_seams_and_touching_ones_are_split(tmp_path):
    """The stand-in network calls dark pixels a glomerulus, so the truth is exact."""
    pixels = np.full((1024, 1536, 3), 255, np.uint8)
    centres = [(640, 640), (1280, 200), (300, 300), (372, 300)]
    for centre, radius in [*((c, 40) for c in centres), ((900, 900), 4)]:
        cv2.circle(pixels, centre, radius, (0, 0, 0), -1)
    blocks = Blocks(LAYOUT, 2.0, np.zeros(2), np.ones(2), WHITE)
    plan = Segmentation(["other", "glomerulus"], blocks)
    boxes = blocks.boxes(SlideMask(np.ones((256, 384), np.uint8), (0, 0, 1536, 1024)))
    with open_slide(formats.plain_png(tmp_path, pixels), 2.0) as slide:
        reds = [blocks.read(slide, box)[0][..., 0] for box in boxes]
    traced = map(plan.trace_block, (np.array([r > 0, r == 0], float) for r in reds), boxes)
    found = plan.join(traced)["glomerulus"]
    assert len(boxes) == 6
    assert sorted(p.centroid.coords[0] for p in found) == [
        pytest.approx(c, abs=2) for c in sorted(centres)
    ]
    assert [p.area for p in found] == pytest.approx([np.pi * 40**2] * 4, rel=0.04)
