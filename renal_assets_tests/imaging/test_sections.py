import cv2
import numpy as np
import pytest

from renal_assets.imaging.overview import SlideMask, read_overview
from renal_assets.imaging.readers import open_slide
from renal_assets.imaging.section_matching import SERIAL
from renal_assets.imaging.sections import (
    Sections,
    cores_of,
    evidence_across,
    looks_of,
    pieces_of,
    standing_for_cores,
)
from renal_assets.imaging.tissue import find_tissue
from renal_assets_tests.support import shared


def sections_in(overview):
    pieces, _ = pieces_of(SlideMask(find_tissue(overview).labels, (0, 0, 1, 1)))
    looks = looks_of(overview, pieces, 8.0)
    return Sections.find(pieces, looks), looks


def overview_of(name):
    with open_slide(shared(f"data/atlas/slides/{name}.tif")) as slide:
        return read_overview(slide)[0]


def test_copies_are_told_from_other_cores():
    """Cores cut from one real section. Copies are turned, flipped, bent and noisy."""
    with open_slide(shared("data/hubmap/slides/0486052bb.tif")) as slide:
        tissue = slide.read(slide.bounds[2] // 2 - 1000, slide.bounds[3] // 2 - 1000, 500, 8.0)
    overview, random = np.full((1400, 800, 3), 245, np.uint8), np.random.default_rng(0)
    rows, columns = np.indices((200, 800), np.float32)
    for place, (top, angle, flip) in enumerate(
        [(0, 0, 1), (0, 4, 1), (0, 177, -1), (130, 0, 1), (260, 2, 1), (390, 0, 1)]
    ):
        lane = np.full((200, 800, 3), 245, np.uint8)
        lane[50:150, 150:650] = (
            tissue[top : top + 100][::flip] + random.normal(0, 6, (100, 500, 3))
        ).clip(0, 255)
        lane = cv2.warpAffine(
            lane, cv2.getRotationMatrix2D((400, 100), angle, 1), (800, 200), borderValue=(245,) * 3
        )
        bend = np.float32(2 * place) * np.sin(columns / 150)
        overview[220 * place : 220 * place + 200] = cv2.remap(
            lane, columns, rows + bend, cv2.INTER_LINEAR, borderValue=(245,) * 3
        )
    sections, _ = sections_in(overview)
    assert list(sections.numbers()[1:]) == [1, 2, 3, 1, 1, 1]
    assert list(sections.counted([2, 2, 3])[1:]) == [False, True, False, True, True, True]


def test_real_serial_sections_match_within_and_across_slides():
    """Each of these slides holds two sections, side by side, of its own core."""
    first, second = overview_of("EAS3-HE1"), overview_of("EAS3-HE2")
    found = [sections_in(image.copy()) for image in (*np.array_split(first, 2, axis=1), second)]
    within = [sections.evidence[1:, 1:] for sections, _ in found]
    cores = cores_of(evidence_across(within, [looks for _, looks in found]) >= SERIAL)
    areas = np.concatenate([np.bincount(sections.pieces.ravel())[1:] for sections, _ in found])
    left, right, *others = cores[areas > areas.max() / 2]
    assert left == right != others[0]
    assert others == [others[0]] * 2


@pytest.mark.parametrize(
    ("glomeruli", "counted"), [([5, 2, 2], [True, False, False]), ([1, 3, 2], [False, True, True])]
)
def test_a_broken_section_stands_for_its_core_whole_or_not_at_all(glomeruli, counted):
    serial = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 1]], bool)
    assert list(standing_for_cores(serial, np.array([10, 5, 5]), np.array(glomeruli))) == counted
