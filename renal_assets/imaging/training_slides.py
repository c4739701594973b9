"""Draw labelled training crops from outlined slides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from renal_assets.imaging import classes
from renal_assets.imaging.augmentation import patchy, restained, torn_off
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.polygons import paint, parts_of
from renal_assets.imaging.readers import Pixels, SlideReader
from renal_assets.imaging.tissue import GLASS, TISSUE, white_balanced

Heads = Sequence[Sequence[str]]
Meanings = list[tuple[str, int]]
"""For one head, outline classes in the order of painting, with the bits that each allows."""
COMPLETE, IGNORE = "complete", "ignore"
_MAX_SCALE, _MAX_STRETCH = 1.6, 1.2
_EDGE_SHARE, _SPLICE_SHARE, _PATCHY_SHARE = 0.25, 0.12, 0.45
_SPOT_PIXELS, _SMALL_AREA = 4, 400
_USUAL_MATRIX_SHARE = 0.45
_MATRIX_SHARES = {classes.PRESERVED: 0.25, classes.SCARRED: 0.65, classes.SCLEROSED: 0.75}
_RIVALS = {classes.PRESERVED: classes.SCARRED, classes.SCARRED: classes.PRESERVED}
_HOW_OFTEN = {classes.GLOMERULUS: 2.5, classes.SCLEROSED: 2} | dict.fromkeys(_RIVALS, 1.5)
_HOW_OFTEN |= {classes.CORTEX: 0.3, classes.NO_TISSUE: 0.2, classes.OTHER_TISSUE: 1.3}


class TrainingSlide:
    """A slide with its outlines by class, in level-0 pixels. `reader` gives it, opened.

    Attributes:
        spots: For each class, (n, 2) places to centre a crop on.
    """

    def __init__(
        self,
        reader: Callable[[], SlideReader],
        mask: SlideMask,
        glass: tuple[float, float, float],
        outlines: Mapping[str, Sequence[shapely.Geometry]],
        stain: str,
    ) -> None:
        self.stain = stain
        self._reader, self._mask, self._glass = reader, mask, glass
        self.shapes = {name: parts for name, own in outlines.items() if (parts := parts_of(own))}
        self._trees = {name: shapely.STRtree(own) for name, own in self.shapes.items()}
        spots = {name: self._spots(name) for name in sorted(self.shapes) if name != IGNORE}
        self.spots = {name: places for name, places in spots.items() if len(places)}

    def crop(
        self,
        centre: NDArray[np.float64],
        meanings: Sequence[Meanings],
        side: int,
        mpp: float,
        random: np.random.Generator,
    ) -> Pixels:
        """(side, side, 3 + heads) RGB and labels, near `centre`, at a random scale and turn."""
        stretch = _MAX_SCALE ** random.uniform(-1, 1) * _MAX_STRETCH ** random.uniform(-1, 1, 2)
        reader, angle = self._reader(), random.uniform(0, 2 * np.pi)
        wide = int(np.ceil(side * (abs(np.cos(angle)) + abs(np.sin(angle))))) + 2
        size = np.round(wide * mpp * stretch / reader.mpp).astype(int)
        offset = random.uniform(-0.4, 0.4, 2) * size * side / wide
        corner = np.round(centre + offset - size / 2).astype(int)
        image = reader.read_box((*corner.tolist(), *size.tolist()), (wide, wide), [])
        labels = [self._labels(own, corner, size, wide) for own in meanings]
        turn = np.asarray(cv2.getRotationMatrix2D((wide / 2,) * 2, np.degrees(angle), 1), float)
        turn[:, 2] -= (wide - side) / 2
        layers = [(white_balanced(image, self._glass), cv2.INTER_CUBIC)]
        layers += [(own, cv2.INTER_NEAREST) for own in labels]
        both = np.dstack([cv2.warpAffine(own, turn, (side, side), flags=f) for own, f in layers])
        return np.asarray(both[::-1] if random.random() < 0.5 else both, np.uint8)

    def _spots(self, name: str) -> NDArray[np.float64]:
        if name in (*classes.GLOMERULI, "other", "arteriole"):
            return np.asarray(shapely.get_coordinates(shapely.point_on_surface(self.shapes[name])))
        labels = self._mask.labels[::_SPOT_PIXELS, ::_SPOT_PIXELS]
        inside, scale = np.zeros(labels.shape, np.uint8), self._mask.scale * _SPOT_PIXELS
        paint(inside, self.shapes[name], self._mask.bounds[:2], scale, 1)
        inside &= (labels == TISSUE) | (name == classes.NO_TISSUE)
        # Small areas are often corrections, so they get more than their share.
        areas = ndimage.label(inside)[0]
        places, sizes = np.argwhere(areas), np.bincount(areas.ravel())[areas[areas > 0]]
        kept = np.random.default_rng(0).random(len(places)) < np.sqrt(_SMALL_AREA / sizes)
        return np.asarray(places[kept, ::-1] * scale + self._mask.bounds[:2])

    def _labels(
        self, meanings: Meanings, corner: NDArray[np.int64], size: NDArray[np.int64], side: int
    ) -> Pixels:
        """Glass is the first class of any head, unless a small structure is drawn over it."""
        scale, view, mask = size / side, shapely.box(*corner, *(corner + size)), self._mask
        places = (corner + (np.arange(side)[:, None] + 0.5) * scale - mask.bounds[:2]) / mask.scale
        within = places.clip(0, np.array(mask.labels.shape[::-1]) - 0.01)
        columns, rows = within.astype(int).T
        beyond = places != within
        glass = (mask.labels[np.ix_(rows, columns)] == GLASS) | beyond[:, 0] | beyond[:, 1, None]
        bits = glass.astype(np.uint8)
        for name, allowed in meanings:
            if tree := self._trees.get(name):
                near = tree.geometries[tree.query(view)]
                if name in classes.STRUCTURES:  # filling includes the pixels on the edge
                    near = shapely.buffer(near, -scale.mean() / 2, quad_segs=1)
                paint(bits, near, corner, scale, allowed)
                if name in classes.REGIONS and name != classes.OTHER_TISSUE:
                    bits[glass] = 1
                elif name == classes.OTHER_TISSUE:  # fat is mostly as clear as glass
                    bits[glass] |= 1
        return np.asarray(bits)


@dataclass(frozen=True)
class TrainingSet:
    """Gives each outlined class its share of the crops, however rare it is.

    Attributes:
        heads: The network's classes.
        mpp: The microns per pixel that it works at.
    """

    slides: Sequence[TrainingSlide]
    heads: Heads
    mpp: float
    seed: int

    def batch(self, step: int, count: int, side: int) -> tuple[Pixels, Pixels]:
        """(count, side, side, 3) images, and for each head the classes that a pixel may be."""
        random = np.random.default_rng([self.seed, step])
        both = np.array([self._example(side, random) for _ in range(count)])
        return both[..., :3].copy(), both[..., 3:].copy()

    def tissue_batch(self, step: int) -> tuple[Pixels, Pixels]:
        """For the tissue model: small crops, which are cheap, and at times ones near the size of
        the blocks that it will be given."""
        return self.batch(step, 8, 196) if step % 4 else self.batch(step, 4, 280)

    def _example(self, side: int, random: np.random.Generator) -> Pixels:
        name = self._choose_class(self.slides, random)
        # A slide is drawn more often the more it shows, but far less than in proportion.
        amounts = np.cbrt([len(slide.spots.get(name, ())) for slide in self.slides])
        slide = self.slides[random.choice(len(amounts), p=amounts / amounts.sum())]
        meanings = [self._meanings(head, slide) for head in self.heads]

        def crop(name: str) -> Pixels:
            return slide.crop(random.choice(slide.spots[name]), meanings, side, self.mpp, random)

        both = crop(name)
        rival = _RIVALS.get(name, "")
        if rival in slide.spots and random.random() < _PATCHY_SHARE:  # as mild scarring lies
            both = np.where(patchy(side, random), crop(rival), both)
        elif random.random() < _SPLICE_SHARE:  # so that a class must be told from near by
            both = np.where(torn_off(side, random), crop(self._choose_class([slide], random)), both)
        if random.random() < _EDGE_SHARE:  # as a needle or the edge of a picture cuts tissue
            glass = np.array([255] * 3 + [1] * len(self.heads), np.uint8)
            both = np.where(torn_off(side, random), glass, both)
        image, labels = both[..., :3].copy(), both[..., 3:]
        shares = np.full((side, side), _USUAL_MATRIX_SHARE, np.float32)
        for head, bits in reversed(list(zip(self.heads, np.moveaxis(labels, 2, 0), strict=True))):
            for index, name in enumerate(head):
                if name in _MATRIX_SHARES:
                    shares[bits == 1 << index] = _MATRIX_SHARES[name]
        return np.dstack([restained(image, shares, slide.stain == "H&E", random), labels])

    @staticmethod
    def _choose_class(slides: Sequence[TrainingSlide], random: np.random.Generator) -> str:
        names = sorted({name for slide in slides for name in slide.spots})
        weights = np.array([_HOW_OFTEN.get(name, 1) for name in names])
        return str(random.choice(names, p=weights / weights.sum()))

    def _meanings(self, head: Sequence[str], slide: TrainingSlide) -> Meanings:
        """Unmarked tissue says nothing, except in a Complete area. There it is none of the
        structures that its file holds, and no glomerulus of a kind that any file holds."""

        def bits(*names: str) -> int:
            return sum(1 << index for index, name in enumerate(head) if name in names)

        if head[0] == classes.NO_TISSUE:
            cortex = bits(classes.PRESERVED, classes.SCARRED)
            return [*((name, bits(name) or cortex) for name in classes.REGIONS), (IGNORE, 0)]
        kinds = {name for name in classes.GLOMERULI for own in self.slides if name in own.shapes}
        unsettled = [name for name in head[1:] if name not in kinds and name not in slide.shapes]
        drawn = {name: bits(name) or 1 for name in classes.STRUCTURES}
        if classes.SCLEROSED not in kinds:
            drawn[classes.GLOMERULUS] = bits(*classes.GLOMERULI)
        return [(COMPLETE, bits(head[0], *unsettled)), *drawn.items(), (IGNORE, 0)]
