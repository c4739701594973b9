"""Small synthetic studies, and ways to drive and inspect them."""

import json
import threading
from pathlib import Path

import dagster as dg
import pytest

from renal_assets.cli.main import main
from renal_assets.defs.instance import open_instance
from renal_assets.demo.biopsy import draw_biopsy, write_slide
from renal_assets.errors import StudyError
from renal_assets.imaging.classes import GLOMERULI
from renal_assets.results.query import query
from renal_assets.results.store import Store
from renal_assets.study.annotations.geojson import qupath_feature, write_geojson

REPOSITORY = Path(__file__).parents[1]
ALL_TISSUE = "[cortex]\nestimate = false\n"  # the tissue model knows no drawings
SETTINGS = "methods = ['words']\n[tiles]\nsize = 64\nmpp = 1.0\n"
SETTINGS += f"[words]\nk = 4\n{ALL_TISSUE}[ingest]\nsettle_seconds = 0\n"
SLIDE_ASSETS = {
    "slide_scan",
    "normalized_tiles",
    "tile_embeddings",
    "tile_words",
    "segmentation",
    "structures",
    "cortex",
    "slide_view",
}


WORD_ASSETS = {"normalized_tiles", "tile_embeddings", "tile_words"}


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
    with pytest.raises(SystemExit) as ended:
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
    return open_instance(Store(study))


class EventLog:
    """What Dagster has materialized since this object was made, or last asked."""

    def __init__(self, study):
        self.study, self.seen = study, set()
        self.new()

    def new(self, computed_only=False):
        """A set of (asset, slide or None)."""
        with instance_of(self.study) as instance:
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
        path for a in SLIDE_ASSETS for path in study.glob(f"results/steps/{a}/*/receipt.json")
    )
    return {path: path.stat().st_mtime_ns for path in receipts}


class Watcher(list):
    """An analyst who reads the scores again and again, and keeps each version seen."""

    def __init__(self, study):
        self.study, self.done = study, threading.Event()

    def read(self):
        while not self.done.wait(0.3):
            try:
                self.append(scores(self.study))
            except StudyError as error:
                self.append(error)

    def __enter__(self):
        self.thread = threading.Thread(target=self.read)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.thread.join()
