"""Waiting times and memory, through the `renal` command, as studies and slides grow.

    python benchmarks/scale.py PART WORK --section SECTION

WORK keeps the synthetic study and the generated slides between parts. A large study is made of
links to that study's 24 slides, entered as done, since materializing 5,000 would take hours.
"""

import argparse
import os
import resource
import shutil
import subprocess
import time
from pathlib import Path

import dagster as dg
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from driving import (
    RENAL,
    configure,
    hold_models,
    materialize,
    scored,
    study_of,
    table,
    timed,
    upstream_of,
)
from paper_slide import write_paper_slide

from renal_assets.defs.ingestion import launch_due_runs
from renal_assets.defs.instance import open_instance
from renal_assets.defs.launcher import Launcher
from renal_assets.defs.resources import StudyResource
from renal_assets.demo.biopsy import draw_biopsy, write_slide
from renal_assets.demo.study import make_demo_study
from renal_assets.methods.words import dictionary as dictionaries
from renal_assets.methods.words.outputs import TileCounts
from renal_assets.pipeline.planner import Task
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.results.ledger import editing_ledger, read_ledger
from renal_assets.results.store import Store
from renal_assets.results.tile_store import open_embeddings
from renal_assets.steps.declarations import INVENTORY
from renal_assets.steps.inventory import take_inventory
from renal_assets.study.folder import Study


def fitted(work: Path, name: str) -> Path:
    """A copy of the demo's slides, scored under the default settings."""
    if not (base := work / "base").exists():
        make_demo_study(base)
        configure(base, "cortex.estimate = false")  # the added drawings have no outlines
        timed("run", base)
    shutil.rmtree(work / name, ignore_errors=True)
    shutil.copytree(base, work / name)
    subprocess.run([RENAL, "run", work / name], capture_output=True, check=True)
    return work / name


def grow(root: Path, count: int) -> None:
    slides = pd.read_csv(root / "slides.csv", dtype=str)
    sources = {f"copy{n}": slides.iloc[n % len(slides)] for n in range(count - len(slides))}
    for name, row in sources.items():
        for folder, suffix in (("slides", "tif"), ("annotations", "geojson")):
            if (root / folder / f"{row.slide_id}.{suffix}").exists():
                (root / folder / f"{name}.{suffix}").symlink_to(f"{row.slide_id}.{suffix}")
    # As further biopsies, since a slide that two patients share counts for neither.
    copies = pd.DataFrame(sources.values()).assign(slide_id=list(sources))
    listed = pd.concat([slides, copies]).assign(biopsy_id=lambda rows: rows.slide_id)
    listed.to_csv(root / "slides.csv", index=False)
    launcher, store = Launcher(study := Study.open(root)), Store(root)
    launcher.launch(Task((INVENTORY,)))
    launcher.close()
    entries = take_inventory(study).slides
    for name, row in sources.items():
        with editing_ledger(store, name) as ledger:
            vars(ledger).update(vars(read_ledger(store, row.slide_id)))
            ledger.signature = entries[name].signature


def add(root: Path, name: str, slide: Path) -> None:
    (root / "slides" / f"{name}.tif").symlink_to(slide.resolve())
    with (root / "slides.csv").open("a") as rows:
        rows.write(f"{name},{name},trichrome,{name}\n")


def paper(work: Path, section: Path, cores: float) -> Path:
    path = work / f"paper-{cores}.tif"
    return path if path.exists() else write_paper_slide(section, path, cores)


def biopsy(work: Path, section: Path) -> None:
    (root := fitted(work, "biopsy")).joinpath("clinical.csv").unlink()
    grow(root, 68)
    timed("run", root)
    for cores in (3, 1, 10):
        print(f"A new paper-size biopsy of {cores} cores, until its scores are in SQL")
        add(root, name := f"new{cores}", paper(work, section, cores))
        timed("run", root, until=scored(root, name))
        print(table(root, f"SELECT n_tiles, n_glomeruli FROM slides WHERE slide_id = '{name}'"))


def many(work: Path, _section: Path) -> None:
    if not (root := work / "many").exists():
        fitted(work, "many").joinpath("clinical.csv").unlink()
        grow(root, 5000)
    print("Bringing the tables and report of 5,000 slides up to date")
    timed("run", root)
    print("Idle")
    for arguments in (["run", root], ["status", root], ["sql", root, "FROM models"], ["--help"]):
        timed(*arguments)
    study = StudyResource(root=str(root))
    with (
        open_instance(Store(root)) as instance,
        dg.build_sensor_context(instance) as context,
    ):
        for _ in range(2):
            start = time.perf_counter()
            print(
                f"  sensor: {launch_due_runs(context, study)}, {time.perf_counter() - start:.1f} s"
            )
    print("One more small slide, until its scores are in SQL")
    write_slide(
        work / "small.tif",
        draw_biopsy(0.3, seed := len(list(root.glob("slides/*"))), glomeruli=8)[0],
    )
    add(root, f"small{seed}", Path(shutil.copy(work / "small.tif", work / f"small{seed}.tif")))
    timed("run", root, until=scored(root, f"small{seed}"))


def dictionary(work: Path, section: Path) -> None:
    """Noise is added to each copy's embeddings, since k-means is quick on repeated points."""
    root = study_of(
        work / "dictionary",
        [paper(work, section, 3)],
        'methods = ["words"]\nwords.silhouette = true',
    )
    first = "slide_id,patient_id,stain\npaper-3,paper-3,PAS\n"
    stored, random = dictionaries._embeddings, np.random.default_rng(0)

    def noisy(*which: object) -> np.ndarray:
        found = stored(*which)
        return found + found.std(axis=0) * random.standard_normal(found.shape, np.float32) / 2

    dictionaries._embeddings = noisy
    for wanted in (107_471, 1_000_000):
        for link in root.glob("slides/copy*"):
            link.unlink()
        (root / "slides.csv").write_text(first)
        state = materialize(root, upstream_of("tile_embeddings") | upstream_of("cortex"))
        hold_models(state)
        grow(root, count := -(-wanted // TileCounts.of(state.slides["paper-3"]).n_tiles))
        slides, start = list(resolve_study(Study.open(root)).slides.values()), time.perf_counter()
        k = dictionaries.fit_dictionary(state.study, slides, work).facts["k"]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{count} slides, {wanted} tiles: K {k}, {time.perf_counter() - start:.0f} s, "
            f"{peak:.2f} GB"
        )


def workers(work: Path, section: Path) -> None:
    """The tiles of a paper-size slide, on worker processes that each have a core."""
    small, rates, results = work / "small.tif", [], []
    write_slide(small, draw_biopsy(0.3, 99)[0])
    for count in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=count, **options) as cluster, Client(cluster) as client:
            for core, address in zip(os.sched_getaffinity(0), client.nthreads(), strict=False):
                client.run(os.sched_setaffinity, 0, {core}, workers=[address])
            for slide in (small, paper(work, section, 3)):
                root = study_of(
                    work / "workers", [slide], f"compute.scheduler = '{cluster.scheduler_address}'"
                )
                materialize(root, upstream_of("tile_encoder") | upstream_of("stain_reference"))
                state = materialize(root, upstream_of("tile_embeddings"), timer := [])
        [own] = state.slides.values()
        results.append(open_embeddings(own.result("tile_embeddings"))[:])
        rates.append(len(results[-1]) / timer[0])
    print(
        f"{np.round(rates, 1)} tiles/s: {rates[1] / rates[0]:.2f} times; same: "
        f"{np.array_equal(*results)}"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (biopsy, many, dictionary, workers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("work", type=Path)
    parser.add_argument("--section", type=Path, required=True)
    given = parser.parse_args()
    given.work.mkdir(exist_ok=True)
    parts[given.part](given.work.resolve(), given.section)
