"""The shipped detector against annotations that are complete, and on single patches.

    python benchmarks/detector.py STUDY... [--patches FOLDER --patch-mpp MPP]

Each STUDY must have been run. FOLDER has a subfolder per stain, of NAME.jpg and NAME_mask.png.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from renal_assets.imaging.crops import glass_of
from renal_assets.imaging.polygons import traced
from renal_assets.imaging.readers import open_slide
from renal_assets.imaging.segmentation import GLOMERULUS, SCLEROSED, Segmentation, matches
from renal_assets.networks.devices import choose_device
from renal_assets.networks.segmenter import Segmenter
from renal_assets.pipeline.inventory import take_inventory
from renal_assets.pipeline.lessons import Lesson
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.pipeline.segmenters import segment
from renal_assets.pipeline.steps.segmentation import shipped_detector
from renal_assets.study.folder import Study

WEIGHTS = Path(__file__).parents[1] / "renal_assets" / "networks" / "detector.safetensors"
DETECTOR = shipped_detector()
CLASSES, MPP = DETECTOR.facts["classes"], DETECTOR.facts["mpp"]


def on_slides(root: Path) -> None:
    study, rows = Study.open(root), []
    for slide in resolve_study(study, take_inventory(study)).slides.values():
        started = time.perf_counter()
        found = segment(slide, WEIGHTS, CLASSES, MPP)
        row = {"seconds": time.perf_counter() - started, "mm2": slide.facts["tissue_mm2"]}
        lesson = Lesson(slide, all_complete=True)
        scars = matches(lesson.shapes[SCLEROSED], found.get(GLOMERULUS, []))
        lesson.shapes |= {
            GLOMERULUS: lesson.shapes[GLOMERULUS] + lesson.shapes[SCLEROSED],
            SCLEROSED: [],
        }
        row |= {" ".join(key): count for key, count in lesson.tally(found, CLASSES).items()}
        rows.append(
            row
            | {
                "patient": slide.entry.details.patient_id,
                "scars": len(scars),
                "scars found": sum(scars),
            }
        )
    sums = pd.DataFrame(rows).groupby("patient").sum()
    sums.loc["all"] = sums.sum()
    table = {
        name: 2 * sums[f"{key} both"] / (sums[f"{key} drawn"] + sums[f"{key} found"])
        for name, key in (("Dice", GLOMERULUS), ("F1", "detection"))
    }
    table["recall"] = sums["detection both"] / sums["detection drawn"]
    table["sclerosed recall"] = sums["scars found"] / sums["scars"]
    table |= {"glomeruli": sums["detection drawn"], "s per 30 mm2": 30 * sums.seconds / sums.mm2}
    print(pd.DataFrame(table).round(3).to_string())


def on_patches(folder: Path, mpp: float) -> None:
    network = Segmenter(len(CLASSES)).with_weights(DETECTOR.arrays).on(choose_device())
    for stain in sorted(folder.iterdir()):
        counts = Counter[str]()
        for path in sorted(stain.glob("*.jpg")):
            with open_slide(path, mpp) as slide:
                glass = glass_of(np.asarray(Image.open(path).convert("RGB")))
                plan = Segmentation(CLASSES, MPP, np.zeros(2), np.full(2, MPP / mpp), glass)
                box = np.array(
                    [0, 0, *np.ceil(np.array(slide.bounds[2:]) * mpp / MPP / 16) * 16], int
                )
                found = plan.join([plan.trace_block(slide, network.probabilities, box)]).get(
                    GLOMERULUS, []
                )
            mask = (
                np.asarray(Image.open(path.with_name(f"{path.stem}_mask.png")).convert("L")) > 127
            )
            drawn = [outline for outline in traced(mask) if outline.area * mpp**2 > 2000]
            counts.update(drawn=len(drawn), found=len(found), both=sum(matches(drawn, found)))
        print(stain.name, dict(counts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", type=Path, nargs="*")
    parser.add_argument("--patches", type=Path)
    parser.add_argument("--patch-mpp", type=float)
    given = parser.parse_args()
    for study_root in given.studies:
        on_slides(study_root)
    if given.patches:
        on_patches(given.patches, given.patch_mpp)
