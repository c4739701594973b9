"""Each change to a study redoes what depends on it, and nothing else."""

import os
import shutil
import threading
import time

from renal_assets.steps.inventory import take_inventory
from renal_assets_tests.imaging import formats
from renal_assets_tests.support import (
    ONLY_TOY,
    SLIDE_ASSETS,
    TOY_ASSETS,
    WORD_ASSETS,
    EventLog,
    annotate,
    edit,
    failed_checks,
    for_slides,
    instance_of,
    opened,
    put_slide,
    renal,
    rows,
    scores,
    small_core,
    statuses,
    use_catalog,
)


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


def test_a_slide_replaced_put_back_and_removed(toy):
    before, log, path = scores(toy), EventLog(toy), toy / "slides" / "b.tif"
    original = path.resolve()
    put_slide(path, seed=9, fibrosis=0.9)
    assert renal("run", toy) == 0
    assert log.new_for_slides(computed_only=True) == for_slides(TOY_ASSETS, "b")
    assert {row[0] for row in set(scores(toy)) ^ set(before)} == {"b"}

    shutil.copy(original, path)
    assert renal("run", toy) == 0
    assert log.new_for_slides(computed_only=True) == set()
    assert scores(toy) == before

    path.unlink()
    assert renal("run", toy) == 0
    assert scores(toy) == [row for row in before if row[0] != "b"]
    assert statuses(toy) == {"a": "ok", "c": "ok"}
    with instance_of(toy) as instance:
        assert instance.get_dynamic_partitions("slides") == ["a", "c"]

    assert len(list(toy.glob("results/steps/toy_counts/*"))) == 4
    models = sorted(toy.glob("models/*/*"))
    assert renal("prune", toy) == 0
    assert len(list(toy.glob("results/steps/toy_counts/*"))) == 2
    assert sorted(toy.glob("models/*/*")) == models
    log.new()
    assert renal("run", toy) == 0
    assert log.new() == set()


def test_a_swap_of_files_alike_in_size_and_date_is_noticed(toy):
    path = toy / "slides" / "x.svs"
    path.write_bytes(b"one slide")
    first, stat = take_inventory(opened(toy)).slides["x"], path.stat()
    (toy / "other").write_bytes(b"two slide")
    (toy / "other").replace(path)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size
    assert take_inventory(opened(toy)).slides["x"] != first


def test_settings_redo_only_what_depends_on_them(study):
    before, log, toml = scores(study), EventLog(study), study / "study.toml"
    edit(toml, "k = 4", "k = 5")
    assert renal("run", study) == 0
    assert log.new_for_slides() == for_slides(["tile_words", "slide_quality"], "abc")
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
    assert log.new_for_slides() == for_slides(WORD_ASSETS - {"normalized_tiles"}, "abc")

    edit(toml, "size = 64", "size = 64\nmin_tissue = 0.9")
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
    assert {asset for asset, _ in log.new_for_slides(computed_only=True)} <= {
        "tile_words",
        "slide_quality",
    }
    assert rows(study, "SELECT DISTINCT stain FROM scores") == [("trichrome",)]
    logs = [path for path in (study / "results" / "dagster").rglob("*") if path.is_file()]
    assert not any(b"Secret1" in path.read_bytes() for path in logs)


def test_each_stain_has_its_own_models_and_an_excluded_slide_no_scores(toy):
    (toy / "slides.csv").write_text("slide_id,stain,exclude\na,PAS,\nb,HE,\nc,HE,yes\n")
    assert renal("run", toy) == 0
    assert statuses(toy) == {"a": "ok", "b": "ok", "c": "excluded"}
    assert rows(toy, "SELECT count(DISTINCT model_id), count(DISTINCT biopsy_id) FROM scores") == [
        (2, 2)
    ]


def test_cortex_recounts_and_ignore_rescans(study):
    log, path = EventLog(study), study / "annotations" / "a.geojson"
    annotate(path, Note=(300, 300, 400, 400))
    assert renal("run", study) == 0
    assert log.new_for_slides() == set()

    annotate(path, Cortex=(0, 0, 1024, 5000))
    assert renal("run", study) == 0
    assert log.new_for_slides() == for_slides(
        ["structures", "cortex", "tile_words", "slide_quality"], "a"
    )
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


def test_a_file_still_being_copied_waits(toy):
    edit(toy / "study.toml", "settle_seconds = 0", "settle_seconds = 1")
    data, copied = (toy / "slides" / "a.tif").read_bytes(), threading.Event()

    def copy_slowly():
        with (toy / "slides" / "d.tif").open("wb", buffering=0) as stream:
            while not copied.wait(0.05):
                stream.write(data[stream.tell() : stream.tell() + 10])
            stream.write(data[stream.tell() :])

    (copier := threading.Thread(target=copy_slowly)).start()
    time.sleep(0.2)
    try:
        assert renal("run", toy) == 0
        assert statuses(toy)["d"] == "pending"
    finally:
        copied.set()
        copier.join()
    assert renal("run", toy) == 0
    assert rows(toy, "SELECT status, flags FROM slides WHERE slide_id = 'd'") == [
        ("ok", "duplicate, two_patients")
    ]


def test_a_slide_waits_for_the_row_that_gives_its_stain(toy, capsys):
    (toy / "slides.csv").write_text(listed := "slide_id,stain\na,PAS\nb,PAS\n")
    assert renal("run", toy) == 0
    before, models = scores(toy), set(toy.glob("models/*/*"))
    assert statuses(toy)["c"] == "ok"  # it had scores before there was a list, and keeps them
    put_slide(toy / "slides" / "d.tif", seed=9)
    assert renal("run", toy) == 0
    assert "pending: d: Waits for a row in slides.csv" in capsys.readouterr().out
    assert (scores(toy), set(toy.glob("models/*/*"))) == (before, models)
    assert failed_checks(toy)["slides_listed", None]["found"] == "d"

    (toy / "slides.csv").write_text(listed + "d,PAS\n")
    assert renal("run", toy) == 0
    assert rows(toy, "SELECT DISTINCT stain FROM scores WHERE biopsy_id = 'd'") == [("PAS",)]
    assert ("slides_listed", None) not in failed_checks(toy)


def test_a_new_check_redoes_no_other_result(toy):
    log = EventLog(toy)
    use_catalog(toy, [*ONLY_TOY, "renal_assets_tests.toy_check"])
    assert renal("run", toy) == 0
    assert log.new_for_slides() == for_slides(["slide_quality"], "abc")
    assert rows(toy, "SELECT DISTINCT flags FROM slides") == [("small",)]
