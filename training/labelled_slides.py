"""The public slides that the tissue model learns from, with their labels."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import shapely

from renal_assets.imaging.classes import GLOMERULUS, OTHER_TISSUE, SCLEROSED
from renal_assets.imaging.overview import SlideMask, read_overview
from renal_assets.imaging.readers import open_slide
from renal_assets.imaging.tissue import find_tissue
from renal_assets.imaging.training_slides import TrainingSlide
from renal_assets.study.annotations.outlines import read_outlines
from training.deep_zoom import stitch

HERE = Path(__file__).parent
_ATLAS_MPP = 0.263
_SCALES = {"scarred-1": (0.504, 2), "scarred-2": (0.504, 2), "tumour": (1.05, 1)}
_SCALES |= dict.fromkeys(
    ("EAS1-HE3", "EAS3-HE1", "EAS3-HE2", "EAS3-PAMS1", "EAS3-PAMS2", "liver"), (_ATLAS_MPP, 2)
)
"""The full pixel size, and how often it was halved in the image that the labels were drawn on."""


@dataclass(frozen=True)
class LabelledSlide:
    """A row of slides.csv.

    Attributes:
        use: train, test, or other organ, which is trained on too.
        training_mpp: Where the file's scale is an estimate that makes its glomeruli too small.
    """

    slide_id: str
    patient_id: str
    path: Path
    source: str
    stain: str
    use: str
    training_mpp: float | None

    def prepare(self, data: Path) -> bool:
        """Make its file from a clone of its repository, if need be. Gives whether there is one."""
        descriptor = data / f"{self.source}.dzi"
        if not self.path.exists() and descriptor.exists():
            stitch(descriptor, *_SCALES.get(self.slide_id, (_ATLAS_MPP, 3)), self.path)
        return self.path.exists()

    def for_training(self) -> TrainingSlide:
        reader = open_slide(self.path, self.training_mpp)
        found = find_tissue(*read_overview(reader))
        mask = SlideMask(found.labels, reader.bounds)
        return TrainingSlide(lambda: reader, mask, found.glass, self.outlines(), self.stain)

    def outlines(self) -> dict[str, list[shapely.Geometry]]:
        """Our labels, and those of the slide's publisher that ours do not correct."""
        if self.use == "other organ":
            with open_slide(self.path) as reader:
                everything = [shapely.box(0, 0, *reader.bounds[2:])]
            return {OTHER_TISSUE: everything, "complete": everything}
        ours = read_outlines(HERE / "labels" / f"{self.slide_id}.geojson", {}).shapes
        corrected = shapely.union_all(ours.get(SCLEROSED, []))
        kept = [one for one in self.published() if not corrected.intersects(one.centroid)]
        return ours | {GLOMERULUS: ours.get(GLOMERULUS, []) + kept}

    def published(self) -> list[shapely.Geometry]:
        """The glomeruli that came with the slide. Only HuBMAP has any."""
        path = self.path.parents[1] / "annotations" / f"{self.slide_id}.geojson"
        return read_outlines(path, {}).shapes[GLOMERULUS] if path.exists() else []


def labelled_slides(data: Path) -> Iterator[LabelledSlide]:
    with (HERE / "slides.csv").open(encoding="utf-8") as stream:
        for row in csv.DictReader(stream):
            path, mpp = data / row.pop("file"), float(row.pop("training_mpp") or 0) or None
            yield LabelledSlide(**row, path=path, training_mpp=mpp)
