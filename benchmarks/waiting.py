"""What users wait for, through the `renal` command, beside an earlier release and two peers.

    python benchmarks/waiting.py WORK [--earlier RENAL] PART [SLIDE...]

RENAL is the `renal` command of another installation. The parts are:

    slide       each SLIDE as a new one in a study of words, and in any peer that is named
    first       a first run with all methods on the study SLIDE
    small       a first run of words on 172 squares of 512 µm, cut from the SLIDEs
    demo        the demo, and then one more small slide until its scores are in SQL
    interfaces  one more from Python and under `renal ui`; SLIDE is what `demo` left
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from driving import RENAL, configure, peer, scored, study_of, table, timed, writable_copy
from word_sets import Cut

from renal_assets import open_study
from renal_assets.clustering.space import evenly
from renal_assets.defs.instance import open_instance
from renal_assets.demo.biopsy import draw_biopsy, write_slide
from renal_assets.demo.study import OUTLINED
from renal_assets.networks.loading import load_network
from renal_assets.results.store import Store
from renal_assets.study.annotations.geojson import qupath_feature, write_geojson
from renal_assets.study.settings import Settings

# All tissue counts, as it does for the peer. The tissue model runs all the same.
WORDS, SMALL_SLIDES = ('methods = ["words"]', "cortex.estimate = false"), 172
PEERS = ("tiatoolbox", "lazyslide")


def slide(renal: Path, root: Path, slides: list[Path]) -> list[float]:
    study_of(root, [], *WORDS)
    for seed in range(6):  # so many that the new slides bring no refit
        write_slide(root / f"slides/drawn-{seed}.tif", draw_biopsy(0.4, seed, length_um=500)[0])
    print("  fitting on drawn slides, untimed:")
    timed("run", root, renal=renal)
    seconds = []
    for path in slides:
        (root / "slides" / path.name).symlink_to(path.resolve())
        seconds.append(timed("run", root, renal=renal))
        tiles = table(root, f"SELECT n_tiles FROM slides WHERE slide_id = '{path.stem}'").iat[0, 0]
        print(f"  {path.name}: {tiles} tiles, {tiles / seconds[-1]:.1f}/s")
    return seconds


def first(renal: Path, root: Path, slides: list[Path]) -> list[float]:
    configure(writable_copy(slides[0], root), (slides[0] / "study.toml").read_text())
    return [timed("run", root, renal=renal)]


def small(renal: Path, root: Path, slides: list[Path]) -> list[float]:
    study_of(root, [], *WORDS)
    cuts = [Cut(path, None, 1024, 0.5) for path in slides]
    places = [(cut, x, y) for cut in cuts for x, y in cut.grid.corners.tolist()]
    for number, (cut, x, y) in enumerate(places[i] for i in evenly(len(places), SMALL_SLIDES)):
        write_slide(root / f"slides/{number}.tif", cut.reader.read(x, y, 1024, 0.5))
    seconds = timed("run", root, renal=renal)
    print(table(root, "SELECT count(*) slides, avg(n_tiles) tiles FROM slides"))
    return [seconds]


def add_drawn(root: Path, seed: int) -> str:
    """One more slide like the demo's, with its outlines. Gives its name."""
    name, (pixels, outlines) = f"drawn-{seed}", draw_biopsy(0.3, seed, glomeruli=8)
    marked = [qupath_feature(g, n, (0, 0)) for n in OUTLINED for g in outlines.get(n, ())]
    write_geojson(root / f"annotations/{name}.geojson", marked)
    write_slide(root / "draft.tif", pixels)
    with (root / "slides.csv").open("a") as rows:
        rows.write(f"{name},{name},trichrome\n")
    (root / "draft.tif").rename(root / f"slides/{name}.tif")
    return name


def demo(renal: Path, root: Path, _slides: list[Path]) -> list[float]:
    seconds = [timed("demo", root, renal=renal)]
    kept = (root / "study.toml").read_text().partition("[ingest]")[0]
    configure(root, kept)
    timed("run", root, renal=renal)
    for seed in (98, 99):
        seconds.append(timed("run", root, renal=renal, until=scored(root, add_drawn(root, seed))))
        timed("run", root, renal=renal)
    return seconds


def interfaces(renal: Path, root: Path, slides: list[Path]) -> list[float]:
    shutil.copytree(slides[0], root)
    (study := open_study(root)).run()
    for seed in (90, 91):
        add_drawn(root, seed)
        print(f"  from Python, with the report: {study.run().seconds:.1f} s", flush=True)
    with subprocess.Popen([renal, "ui", root, "--port", "3917"], stdout=subprocess.DEVNULL) as ui:
        time.sleep(30)
        is_scored, since = scored(root, add_drawn(root, 92)), time.time()
        while not is_scored():
            time.sleep(0.5)
        until = time.time()
        ui.terminate()
    with open_instance(Store(root)) as instance:
        runs = [run for run in instance.get_run_records(limit=9) if (run.start_time or 0) > since]
    work = [(r.dagster_run.job_name, min(r.end_time or until, until) - r.start_time) for r in runs]
    print("  under renal ui:", *(f"{name} {seconds:.1f} s" for name, seconds in work[::-1]))
    return []


def peers(name: str, python: str, slides: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        weights, warm_up = Path(folder, "weights.pt"), Path(folder, "small.tif")
        torch.save(load_network(Settings().encoder.name).state_dict(), weights)
        write_slide(warm_up, draw_biopsy(0.3, 0)[0])
        for path in slides:
            peer(name, python, weights, 0.5, "default", warm_up, path)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (slide, first, small, demo, interfaces)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("slides", type=Path, nargs="*")
    parser.add_argument("--earlier", type=Path)
    for name in PEERS:
        parser.add_argument(f"--{name}", help="a Python that has it")
    given, found = parser.parse_args(), []
    for name, command in {"this": RENAL, "earlier": given.earlier}.items():
        if command:
            print(f"{given.part}, {name} release", flush=True)
            shutil.rmtree(root := given.work.resolve() / f"{given.part}-{name}", ignore_errors=True)
            found.append(parts[given.part](command, root, given.slides))
    if given.earlier:
        print("Times as fast:", *(f"{old / new:.2f}" for new, old in zip(*found, strict=True)))
    for name in PEERS:
        if python := vars(given)[name]:
            peers(name, python, given.slides)
