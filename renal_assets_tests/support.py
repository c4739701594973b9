"""Small synthetic studies, and ways to drive and inspect them."""

import json
import os
import socket
import sys
import threading
import time
from pathlib import Path

import dagster as dg
import pytest

from renal_assets.cli.main import main
from renal_assets.defs.connections import keeping_connections
from renal_assets.defs.instance import open_instance
from renal_assets.demo.biopsy import draw_biopsy, write_slide
from renal_assets.errors import StudyError
from renal_assets.imaging.classes import GLOMERULI
from renal_assets.pipeline.catalog import CATALOG
from renal_assets.results.query import query
from renal_assets.results.store import Store
from renal_assets.study.annotations.geojson import qupath_feature, write_geojson
from renal_assets.study.folder import Study

REPOSITORY = Path(__file__).parents[1]
ALL_TISSUE = "[cortex]\nestimate = false\n"  # the tissue model knows no drawings
SETTINGS = "methods = ['words']\n[tiles]\nsize = 64\nmpp = 1.0\n"
SETTINGS += f"[words]\nk = 4\n{ALL_TISSUE}[ingest]\nsettle_seconds = 0\n"
SLIDE_ASSETS = {"slide_scan", "segmentation", "structures", "cortex", "slide_quality"}
SLIDE_ASSETS |= {"normalized_tiles", "tile_embeddings", "tile_words"}
WORD_ASSETS = {"normalized_tiles", "tile_embeddings", "tile_words", "slide_quality"}
TOY_ASSETS = {"slide_scan", "toy_shades", "toy_counts", "slide_quality"}

TOY = "renal_assets_tests.toy"
WITHOUT_REPORT = tuple(name for name in CATALOG if not name.endswith("report"))
PLAIN_REPORT = (*WITHOUT_REPORT, "renal_assets_tests.plain_report")
ONLY_TOY = (CATALOG[0], TOY, "renal_assets.methods.scores", "renal_assets.methods.clinical")
TOY_SETTINGS = "[words]\nk = 4\n[ingest]\nsettle_seconds = 0\n"


def needs_quick_training():
    """Skips the test where training has only float32, in which it takes over two minutes."""
    from renal_assets.networks.devices import choose_device, fast_dtype

    if fast_dtype(choose_device()).itemsize > 2 and not os.environ.get("RENAL_SLOW"):
        pytest.skip("takes minutes with no GPU and no bfloat16; set RENAL_SLOW")


def use_catalog(study, catalog):
    """For `renal` below. A study that names none gets no report, which is slow to draw."""
    (study / "catalog.txt").write_text(" ".join(catalog))


def catalog_of(study):
    named = Path(study, "catalog.txt")
    return named.read_text() if named.exists() else " ".join(WITHOUT_REPORT)


def opened(study):
    return Study.open(study, catalog_of(study).split())


def environment(study):
    return os.environ | {"RENAL_CATALOG": catalog_of(study), "PYTHONPATH": str(REPOSITORY)}


def new_study(root, settings, catalog=WITHOUT_REPORT, slides=""):
    """The slides are links, so that a copy of the study hashes nothing."""
    (root / "slides").mkdir(parents=True, exist_ok=True)
    (root / "study.toml").write_text(settings)
    use_catalog(root, catalog)
    for seed, name in enumerate(slides):
        link_slide(root, name, seed, fibrosis=0.15 + 0.3 * seed)
    return root


def link_slide(study, name, seed, fibrosis=0.4):
    (archive := study.with_name(f"{study.name}-archive")).mkdir(exist_ok=True)
    put_slide(archive / f"{name}.tif", seed, fibrosis)
    (study / "slides" / f"{name}.tif").symlink_to(archive / f"{name}.tif")


def shared(path):
    """A path in the public test data, which is kept beside the repository."""
    found = REPOSITORY.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"the public data shared/{path} is absent")
    return found


def small_core(seed, fibrosis=0.4):
    return draw_biopsy(fibrosis, seed, length_um=700, width_um=400)[0]


def put_slide(path, seed, fibrosis=0.4):
    path.unlink(missing_ok=True)
    write_slide(path, small_core(seed, fibrosis))


def put_annotated(study, name, seed, structures=GLOMERULI):
    """A slide with 8 glomeruli, and a file that outlines some of its structures."""
    pixels, outlines = draw_biopsy(0.4, seed, glomeruli=8)
    for folder in ("slides", "annotations"):
        (study / folder).mkdir(exist_ok=True)
    write_slide(study / "slides" / f"{name}.tif", pixels)
    drawn = [qupath_feature(g, kind, (0, 0)) for kind in structures for g in outlines.get(kind, ())]
    write_geojson(study / "annotations" / f"{name}.geojson", drawn)


def renal(*arguments):
    """Run a command in this process, and give its exit code."""
    study = next(argument for argument in arguments if isinstance(argument, Path))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as ended:  # noqa: PT012
        patch.setenv("RENAL_CATALOG", catalog_of(study))
        main([str(argument) for argument in arguments])
    return ended.value.code


def rows(study, sql):
    return query(study, sql)[1]


def scores(study):
    return rows(study, "FROM scores ORDER BY ALL")


def measures(study, patient):
    return dict(rows(study, f"SELECT feature, score FROM scores WHERE patient_id = '{patient}'"))


def statuses(study):
    return dict(rows(study, "SELECT slide_id, status FROM slides"))


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def annotate(path, **boxes):
    """Write QuPath GeoJSON with a rectangle (x0, y0, x1, y1) for each class."""
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[a, b], [c, b], [c, d], [a, d], [a, b]]],
            },
            "properties": {"classification": {"name": name}},
        }
        for name, (a, b, c, d) in boxes.items()
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def instance_of(study):
    with keeping_connections():
        return open_instance(Store(study))


class EventLog:
    """What Dagster has materialized since this object was made, or last asked."""

    def __init__(self, study):
        self.study, self.seen = study, set()
        self.new()

    def new(self, computed_only=False):
        """A set of (asset, slide or None)."""
        with instance_of(self.study) as instance, keeping_connections():
            records = [
                record
                for key in instance.all_asset_keys()
                for record in instance.fetch_materializations(key, limit=1000).records
                if record.storage_id not in self.seen
            ]
        self.seen |= {record.storage_id for record in records}
        reused = dg.MetadataValue.bool(True)
        return {
            (record.asset_key.to_user_string(), record.partition_key)
            for record in records
            if not (computed_only and record.asset_materialization.metadata.get("reused") == reused)
        }

    def new_for_slides(self, computed_only=False):
        return {event for event in self.new(computed_only) if event[1] is not None}


def for_slides(assets, slides):
    return {(asset, slide) for asset in assets for slide in slides}


def published(study):
    """A mark of each slide's published results, which changes if one is made again."""
    receipts = (
        path
        for a in SLIDE_ASSETS | TOY_ASSETS
        for path in study.glob(f"results/steps/{a}/*/receipt.json")
    )
    return {path: path.stat().st_mtime_ns for path in receipts}


class Watcher(list):
    """An analyst who reads the scores again and again, and keeps each new version."""

    def __init__(self, study):
        self.study, self.done = study, threading.Event()

    def read(self):
        is_last = False
        while not is_last:
            is_last = self.done.is_set()
            try:
                found = scores(self.study)
            except StudyError as error:
                found = error
            if [found] != self[-1:]:
                self.append(found)
            self.done.wait(0.3)

    def __enter__(self):
        self.thread = threading.Thread(target=self.read)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.thread.join()


def failed_checks(study):
    """By check and slide, the metadata of those whose last evaluation failed."""
    with instance_of(study) as instance, keeping_connections():
        evaluations = [
            entry.dagster_event.event_specific_data
            for run in instance.get_runs(ascending=True)
            for entry in instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
        ]
    last = {(one.check_name, one.partition): one for one in evaluations}
    return {
        key: {name: entry.value for name, entry in one.metadata.items()}
        for key, one in last.items()
        if not one.passed
    }


def wait_for(condition, log, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, log.read_text()[-5000:]
        time.sleep(0.3)


def ui_command(study):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--port", str(port), "--allow-host", "renal.example"]
    return [sys.executable, "-m", "renal_assets", "ui", study, *options], port
