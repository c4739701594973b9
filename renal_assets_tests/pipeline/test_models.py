"""Frozen models change when they should, and never otherwise."""

import shutil

import pytest

from renal_assets.defs.launcher import Launcher
from renal_assets.errors import NotReadyError
from renal_assets.pipeline.planner import Task
from renal_assets_tests.support import (
    WORD_ASSETS,
    EventLog,
    edit,
    for_slides,
    opened,
    put_slide,
    renal,
    rows,
    scores,
)

FITTED = "SELECT kind, n_slides FROM models WHERE active AND n_slides > 0 ORDER BY kind"


def test_the_same_slides_give_the_same_models_and_scores(study):
    before = scores(study)
    for folder in ("models", "results"):
        shutil.rmtree(study / folder)
    assert renal("run", study) == 0
    assert scores(study) == before


def test_a_provisional_model_is_refitted_when_its_slides_double(toy):
    for seed in (3, 4, 5):
        put_slide(toy / "slides" / f"new{seed}.tif", seed)
    assert renal("run", toy) == 0
    assert rows(toy, FITTED) == [("stain_reference", 6), ("toy_model", 6)]
    # No new slide was scored by the model that was about to go.
    assert len(list(toy.glob("results/steps/toy_counts/*"))) == 3 + 6


def test_refit_keeps_the_embeddings_unless_asked_for_colour(study):
    put_slide(study / "slides" / "d.tif", seed=9)
    assert renal("run", study) == 0
    log = EventLog(study)
    assert renal("refit", study) == 0
    assert log.new_for_slides() == for_slides(["tile_words", "slide_quality"], "abcd")
    assert rows(study, FITTED) == [("stain_reference", 3), ("visual_dictionary", 4)]
    assert renal("refit", study, "--colour") == 0
    assert log.new_for_slides() == for_slides(WORD_ASSETS, "abcd")
    assert rows(study, FITTED) == [("stain_reference", 4), ("visual_dictionary", 4)]
    # The default tiles take nothing from the reference, so the last two fits are one.
    assert len(list(study.glob("models/visual_dictionary/*"))) == 2


def test_the_tables_keep_the_old_set_until_every_slide_is_rescored(toy):
    before = scores(toy)
    edit(toy / "study.toml", "k = 4", "k = 5")
    launcher = Launcher(opened(toy))
    launcher.launch(Task(("toy_model",)))
    launcher.launch(Task(("toy_counts",), "a"))
    with pytest.raises(NotReadyError, match="keep the earlier"):
        launcher.launch(Task(("patient_scores", "score_tables")))
    launcher.close()
    assert scores(toy) == before
    assert renal("prune", toy) == 2


def test_a_fit_that_fails_leaves_the_old_scores(study, capsys):
    before = scores(study)
    edit(study / "study.toml", "k = 4", "k = 100")
    assert renal("run", study) == 1
    assert "too little tissue" in capsys.readouterr().out
    assert scores(study) == before


@pytest.mark.parametrize("lost", ["models/toy_model", "models"])
def test_a_lost_model_stops_the_run_until_a_refit_is_asked_for(lost, toy, capsys):
    shutil.rmtree(toy / lost)
    assert renal("run", toy) == 2
    assert "Restore models/" in capsys.readouterr().err
    assert not list(toy.glob("models/toy_model/*"))
    assert renal("refit", toy, "--colour") == 0
    assert rows(toy, FITTED) == [("stain_reference", 3), ("toy_model", 3)]


def test_deleted_results_are_rebuilt_on_the_same_models(toy):
    put_slide(toy / "slides" / "d.tif", seed=9)
    assert renal("run", toy) == 0
    before = scores(toy)
    shutil.rmtree(toy / "results")
    assert renal("run", toy) == 0
    assert scores(toy) == before
