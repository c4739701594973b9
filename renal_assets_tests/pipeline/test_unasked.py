"""No score changes, and no patient or mark is dropped, unless the user is told."""

import contextlib
import os
import shutil
import threading

from renal_assets_tests.support import annotate, edit, put_annotated, put_slide, renal, rows, scores


def test_an_artefact_with_no_match_holds_the_statistics_until_the_user_has_looked(study, capsys):
    model, included = (
        "SELECT DISTINCT model_id FROM scores",
        "SELECT count(*) FROM cohort WHERE included",
    )
    [(old,)] = rows(study, model)
    (study / "clinical.csv").write_text("patient_id,egfr\na,50\nb,60\nc,70\n")
    marks = "".join(f"{old},word_0{n},fold {n},{n == 1}\n" for n in range(1, 5))
    (study / "names.csv").write_text(f"model_id,feature,name,artefact\n{marks}")
    assert renal("run", study) == 0
    assert rows(study, included) == [(3,)]
    edit(study / "study.toml", "k = 4", "k = 12")
    assert renal("run", study) == 0
    assert "fold 1 (artefact)" in capsys.readouterr().out
    assert rows(study, included) == [(0,)]
    with (study / "names.csv").open("a") as names:
        names.write(f"{rows(study, model)[0][0]},word_01,,\n")
    assert renal("run", study) == 0
    assert rows(study, included) == [(3,)]


def test_a_lost_segmenter_costs_no_other_model_and_the_advised_refit_works(study):
    index = (study / "models" / "sets.json").read_bytes()
    next(study.glob("models/segmenter/*")).unlink()
    assert renal("refit", study) == 2
    assert (study / "models" / "sets.json").read_bytes() == index
    assert renal("refit", study, "--colour") == 0


def test_a_slide_that_could_not_be_read_joins_the_fit_when_it_can(toy, capsys):
    fitted = "SELECT n_slides FROM models WHERE active AND kind = 'toy_model'"
    edit(toy / "study.toml", "k = 4", "k = 3")
    put_slide(toy / "slides" / "d.tif", seed=9)
    (toy / "d.fault").write_text("EIO EIO EIO")
    assert renal("run", toy) == 1
    assert (rows(toy, fitted), "could not be read" in capsys.readouterr().out) == ([(3,)], True)
    assert renal("run", toy) == 0
    assert rows(toy, fitted) == [(4,)]


def test_a_touched_annotation_drops_no_patient_and_a_rescan_is_remembered(toy):
    annotate(path := toy / "annotations" / "b.geojson", Ignore=(500, 500, 700, 700))
    assert renal("run", toy) == 0
    before = scores(toy)
    edit(toy / "study.toml", "settle_seconds = 0", "settle_seconds = 0.7")
    with touching(path):
        assert renal("run", toy) == 0
    assert scores(toy) == before
    edit(toy / "study.toml", "settle_seconds = 0.7", "settle_seconds = 0")
    put_slide(toy / "slides" / "b.tif", seed=11)
    shutil.rmtree(toy / "results")
    assert renal("run", toy) == 0
    assert rows(toy, "SELECT slide_id FROM slides WHERE flags LIKE '%predate%'") == [("b",)]


@contextlib.contextmanager
def touching(path):
    def touch():
        while not done.wait(0.1):
            os.utime(path)

    done, thread = threading.Event(), threading.Thread(target=touch)
    os.utime(path)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_an_edited_export_is_reported_and_kept_and_the_others_refresh(study, capsys):
    edited, writable = (study / "results" / "outlines" / f"{name}.geojson" for name in "ab")
    for path in (edited, writable):
        path.chmod(0o644)
        annotate(study / "annotations" / path.name, Cortex=(0, 0, 1500, 1200))
    edited.write_text("corrected")
    before = writable.read_text()
    assert renal("status", study) == 0
    assert "results/outlines/a.geojson was edited" in capsys.readouterr().out
    assert renal("run", study) == 0
    assert [path.read_text() for path in study.glob("recovered/*/*/*")] == ["corrected"]
    assert writable.read_text() != before


def test_a_mistyped_test_patient_stops_the_training(toy, capsys):
    (toy / "catalog.txt").unlink()
    (toy / "study.toml").write_text(
        "methods = ['morphometry']\ningest.settle_seconds = 0\nsegmenter.test_patients = ['e1']"
    )
    put_annotated(toy, "el", 0)
    assert renal("segmenter", "train", toy) == 2
    assert "number 1 of test_patients" in capsys.readouterr().err
