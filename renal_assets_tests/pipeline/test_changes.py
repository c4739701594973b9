"""Each change to a study redoes what depends on it, and nothing else."""

import os
import shutil
import threading
import time

import pytest

from renal_assets.steps.inventory import take_inventory
from renal_assets.study.folder import Study
from renal_assets_tests.imaging import formats
from renal_assets_tests.support import (
    SLIDE_ASSETS,
    WORD_ASSETS,
    EventLog,
    annotate,
    edit,
    for_slides,
    instance_of,
    put_slide,
    renal,
    rows,
    scores,
    small_core,
    statuses,
)

pytestmark = pytest.mark.usefixtures("without_figures")


def test_a_new_slide_takes_one_run_and_moves_no_other_score(study):
    before, log = scores(study), EventLog(study)
    put_slide(study / "slides" / "d é, [1].tif", seed=9)
    assert renal("run", study) == 0
    events = log.new()
    assert {e for e in events if e[1]} == for_slides(SLIDE_ASSETS, ["d é, [1]"])
    assert {"slide_inventory", "patient_scores", "score_tables"} <= {asset for asset, _ in events}
    assert not {"stain_reference", "tile_encoder", "visual_dictionary"} & {a for a, _ in events}
    assert scores(study)[: len(before)] == before != scores(study)
    with instance_of(study) as instance:
        assert [r.tags.get("dagster/partition") for r in instance.get_runs()].count("d é, [1]") == 1
    assert renal("run", study) == 0
    assert log.new() == set()


def test_a_slide_replaced_put_back_and_removed(study):
    before, log, path = scores(study), EventLog(study), study / "slides" / "b.tif"
    original = path.resolve()
    put_slide(path, seed=9, fibrosis=0.9)
    assert renal("run", study) == 0
    assert log.new_for_slides(computed_only=True) == for_slides(SLIDE_ASSETS, "b")
    assert {row[0] for row in set(scores(study)) ^ set(before)} == {"b"}

    shutil.copy(original, path)
    assert renal("run", study) == 0
    assert log.new_for_slides(computed_only=True) == set()
    assert scores(study) == before

    path.unlink()
    assert renal("run", study) == 0
    assert scores(study) == [row for row in before if row[0] != "b"]
    assert statuses(study) == {"a": "ok", "c": "ok"}
    with instance_of(study) as instance:
        assert instance.get_dynamic_partitions("slides") == ["a", "c"]

    assert len(list(study.glob("results/steps/tile_words/*"))) == 4
    models = sorted(study.glob("models/*/*"))
    assert renal("prune", study) == 0
    assert len(list(study.glob("results/steps/tile_words/*"))) == 2
    assert sorted(study.glob("models/*/*")) == models
    log.new()
    assert renal("run", study) == 0
    assert log.new() == set()


def test_a_swap_of_files_alike_in_size_and_date_is_noticed(study):
    path = study / "slides" / "x.svs"
    path.write_bytes(b"one slide")
    first, stat = take_inventory(Study.open(study)).slides["x"], path.stat()
    (study / "other").write_bytes(b"two slide")
    (study / "other").replace(path)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size
    assert take_inventory(Study.open(study)).slides["x"] != first


def test_settings_redo_only_what_depends_on_them(study):
    before, log, toml = scores(study), EventLog(study), study / "study.toml"
    edit(toml, "k = 4", "k = 5")
    assert renal("run", study) == 0
    assert log.new_for_slides() == for_slides(["tile_words"], "abc")
    assert rows(study, "SELECT k, active FROM models WHERE k > 0") == [(4, False), (5, True)]

    edit(toml, "k = 5", "k = 4")
    assert renal("run", study) == 0
    assert scores(study) == before
    log.new()

    edit(toml, "[ingest]", "[compute]\ndevice = 'cpu'\n[ingest]\ncron = '0 2 * * *'")
    assert renal("run", study) == 0
    assert log.new() == set()

    edit(toml, "[words]", "[encoder]\nname = 'resnet18.a1_in1k'\n[words]")
    assert renal("run", study) == 0
    assert log.new_for_slides() == for_slides(["tile_embeddings", "tile_words"], "abc")

    edit(toml, "size = 64", "size = 96")
    assert renal("run", study) == 0
    assert log.new_for_slides() == for_slides(WORD_ASSETS, "abc")


def test_patients_and_stain_names_recompute_no_pixel(study):
    log = EventLog(study)
    (study / "slides.csv").write_text("slide_id,patient_id\na,Secret1\nb,Secret1\n")
    assert renal("run", study) == 0
    assert log.new_for_slides() == set()
    tiles = dict(rows(study, "SELECT slide_id, n_tiles FROM slides"))
    assert rows(study, "SELECT patient_id, n FROM patient_histograms") == [
        ("Secret1", tiles["a"] + tiles["b"]),
        (None, tiles["c"]),
    ]
    pooled = rows(study, "SELECT avg((word = 1)::INT) FROM tiles WHERE slide_id < 'c'")
    assert rows(study, "SELECT word_01 FROM patient_histograms LIMIT 1") == pooled

    (study / "slides.csv").write_text("slide_id,patient_id,stain\na,Secret1,MT\nb,P2,mt\nc,P3,MT\n")
    assert renal("run", study) == 0
    assert {asset for asset, _ in log.new_for_slides(computed_only=True)} <= {"tile_words"}
    assert rows(study, "SELECT DISTINCT stain FROM scores") == [("trichrome",)]
    logs = [path for path in (study / "results" / "dagster").rglob("*") if path.is_file()]
    assert not any(b"Secret1" in path.read_bytes() for path in logs)


def test_each_stain_has_its_own_models_and_an_excluded_slide_no_scores(study):
    (study / "slides.csv").write_text("slide_id,stain,exclude\na,PAS,\nb,HE,\nc,HE,yes\n")
    assert renal("run", study) == 0
    assert statuses(study) == {"a": "ok", "b": "ok", "c": "excluded"}
    assert rows(
        study, "SELECT count(DISTINCT model_id), count(DISTINCT biopsy_id) FROM scores"
    ) == [(2, 2)]


def test_cortex_recounts_and_ignore_rescans(study):
    log, path = EventLog(study), study / "annotations" / "a.geojson"
    annotate(path, Note=(300, 300, 400, 400))
    assert renal("run", study) == 0
    assert log.new_for_slides() == set()

    annotate(path, Cortex=(0, 0, 1024, 5000))
    assert renal("run", study) == 0
    assert log.new_for_slides() == for_slides(["structures", "cortex", "tile_words"], "a")
    assert rows(study, "SELECT max(x + size) FROM tiles WHERE slide_id = 'a'") == [(1024,)]
    assert rows(study, "SELECT region, flags FROM slides LIMIT 2") == [
        ("cortex", "few_glomeruli, few_tiles"),
        ("tissue", "few_glomeruli"),
    ]

    annotate(path, Cortex=(0, 0, 1024, 5000), Ignore=(0, 0, 500, 5000))
    assert renal("run", study) == 0
    assert log.new_for_slides() == for_slides(SLIDE_ASSETS, "a")
    assert rows(study, "SELECT min(x) FROM tiles WHERE slide_id = 'a'") == [(512,)]


def test_annotations_are_measured_from_the_scanned_area(study):
    formats.mrxs(study / "slides", small_core(5))
    (study / "slides" / "a.tif").unlink()
    annotate(study / "slides" / "a.geojson", Cortex=(512, 512, 1024, 768))
    assert renal("run", study) == 0
    left, top = formats.OFFSET
    extent = "SELECT min(x), min(y), max(x + size), max(y + size) FROM tiles WHERE slide_id = 'a'"
    assert rows(study, extent) == [(left + 512, top + 512, left + 1024, top + 768)]


def test_a_file_still_being_copied_waits(study):
    edit(study / "study.toml", "settle_seconds = 0", "settle_seconds = 1")
    data, copied = (study / "slides" / "a.tif").read_bytes(), threading.Event()

    def copy_slowly():
        with (study / "slides" / "d.tif").open("wb", buffering=0) as stream:
            while not copied.wait(0.05):
                stream.write(data[stream.tell() : stream.tell() + 10])
            stream.write(data[stream.tell() :])

    (copier := threading.Thread(target=copy_slowly)).start()
    time.sleep(0.2)
    try:
        assert renal("run", study) == 0
        assert statuses(study)["d"] == "pending"
    finally:
        copied.set()
        copier.join()
    assert renal("run", study) == 0
    assert rows(study, "SELECT status, flags FROM slides WHERE slide_id = 'd'") == [
        ("ok", "few_glomeruli, duplicate")
    ]
