"""Fit both of Sato's models at the size of that study, then score one more slide.

    python benchmarks/glomerulus_fit.py CROPS WORK

CROPS is a folder of real glomeruli. Each of 68 slides gets randomly restained copies of them, 2,144
in all. The new slide has 30, and is followed by the same 30 turned and mirrored.
"""

import resource
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from renal_assets import open_study
from renal_assets.defs.instance import open_instance
from renal_assets.defs.workers import retire_workers
from renal_assets.imaging.readers import read_picture
from renal_assets.results.query import query
from renal_assets.results.store import Store

SLIDES, GLOMERULI, NEW = 68, 2144, 30


def altered(path: Path, random: np.random.Generator) -> np.ndarray:
    crop = read_picture(path)
    turn = cv2.getRotationMatrix2D(np.divide(crop.shape[1::-1], 2), random.uniform(0, 360), 1.05)
    crop = cv2.warpAffine(crop, turn, crop.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
    return (255 * (crop / 255) ** random.uniform(0.9, 1.1, 3)).astype(np.uint8)


def save(folder: Path, crops: list[np.ndarray]) -> None:
    folder.mkdir(parents=True)
    for number, crop in enumerate(crops):
        Image.fromarray(crop).save(folder / f"{number}.png", compress_level=1)


def timed_run(work: Path, title: str) -> None:
    started = time.time()
    open_study(work).run()
    elapsed = time.time() - started
    seconds: dict[str, float] = {}
    with open_instance(Store(work)) as instance:
        for run in instance.get_runs():
            for step in instance.get_run_step_stats(run.run_id):
                if step.start_time and step.end_time and step.start_time > started:
                    seconds[step.step_key] = (
                        seconds.get(step.step_key, 0) + step.end_time - step.start_time
                    )
    print(f"{title}: {elapsed:.1f} s")
    print({name: round(value, 1) for name, value in seconds.items()}, flush=True)


def main(source: Path, work: Path) -> None:
    files, random = sorted(source.rglob("*.jpg")), np.random.default_rng(0)
    for slide, chosen in enumerate(np.array_split(np.arange(GLOMERULI) % len(files), SLIDES)):
        save(work / "glomeruli" / f"s{slide}", [altered(files[i], random) for i in chosen])
    (work / "study.toml").write_text("ingest.settle_seconds = 0\n")
    timed_run(work, "Whole study")
    new = [read_picture(files[index]) for index in random.choice(len(files), NEW, replace=False)]
    save(work / "glomeruli" / "new", new)
    timed_run(work, "New slide")
    save(work / "glomeruli" / "turned", [np.rot90(c, i)[::-1] for i, c in enumerate(new)])
    timed_run(work, "Turned slide")
    retire_workers()
    print(f"Peak {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.2f} GB")
    sql = "SELECT count(DISTINCT cluster) = 1 FROM glomeruli "
    sql += "WHERE slide_id IN ('new', 'turned') GROUP BY glomerulus_id"
    print(f"Keep their cluster: {sum(same for (same,) in query(work, sql)[1])} of {NEW}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
