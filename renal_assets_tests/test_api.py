"""The Python API. The manual's page on it is run on the demo, in report/test_report.py."""

import shutil
import subprocess
import sys

import anndata
import numpy as np
import pytest

import renal_assets as ra
from renal_assets.results.models import ModelShelf
from renal_assets_tests.support import environment, put_slide, renal, rows


def test_a_script_with_no_main_guard_runs_once_and_nothing_is_printed(toy, tmp_path):
    put_slide(toy / "slides" / "d.tif", seed=9)
    (toy / "slides" / "bad.svs").touch()
    (script := tmp_path / "script.py").write_text(
        "import os, sys\nimport renal_assets as ra\ndel os.fork\n"
        "summary = ra.open_study(sys.argv[1]).run()\n"
        "print(summary.counts, list(summary.failed), {'torch', 'dagster'} & set(sys.modules))"
    )
    command = [sys.executable, script, toy]
    ended = subprocess.run(command, env=environment(toy), capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("{'ok': 4, 'failed': 1} ['bad'] set()\n", "")


def test_scores_of_two_stains_are_never_mixed(toy):
    (toy / "slides.csv").write_text("slide_id,patient_id,stain\na,P1,PAS\nb,,PAS\nc,P1,HE\n")
    assert renal("run", toy) == 0
    study = ra.open_study(toy)
    for stain in (None, "silver"):
        with pytest.raises(ra.StudyError, match="one of H&E, PAS"):
            study.scores("toy", stain)
    with pytest.raises(ra.StudyError, match="no method words, only toy"):
        study.scores("words")
    wide = study.scores("toy", stain="pas").droplevel("patient_id")
    assert sorted(wide.stack().items()) == [
        ((biopsy, feature), score)
        for biopsy, feature, score in rows(
            toy, "SELECT biopsy_id, feature, score FROM scores WHERE stain = 'PAS' ORDER BY ALL"
        )
    ]
    assert study.model("toy_model", "he").model_id != study.model("toy_model", "PAS").model_id


def test_a_store_that_lost_a_file_is_refused_not_read_as_zeros(study):
    slide = ra.open_study(study).slide("a")
    shutil.rmtree(study / slide.details["embedding_store"] / "c")
    with pytest.raises(ra.StudyError, match="missing or damaged"):
        _ = slide.embeddings
    with pytest.raises(ra.StudyError, match="has no crop_store"):
        _ = slide.crops
    with pytest.raises(ra.StudyError, match="no slide"):
        ra.open_study(study).slide("a' OR '1' = '1")


def test_tiles_are_exported_and_compared_in_the_dictionarys_space(fitted_study, tmp_path):
    study = ra.open_study(fitted_study)
    study.to_anndata("tiles").write_h5ad(tmp_path / "tiles.h5ad")
    tiles = anndata.read_h5ad(tmp_path / "tiles.h5ad")
    model = study.model("visual_dictionary")
    centres = ModelShelf(fitted_study).load(model.kind, model.model_id).arrays["centres"]
    to_centres = np.linalg.norm(tiles.X - centres[tiles.obs.word.astype(int) - 1], axis=1)
    assert to_centres == pytest.approx(tiles.obs.distance.to_numpy(), abs=1e-4)

    own = tiles.obs.iloc[3]
    alike = study.similar("a", own.x + own["size"] - 1, own.y, count=4)
    others = np.linalg.norm(tiles.X - tiles.X[3], axis=1)[tiles.obs.patient_id != own.patient_id]
    assert alike.distance.tolist() == pytest.approx(sorted(others)[:4])
    with pytest.raises(ra.StudyError, match="No tile of a"):
        study.similar("a", -5, 0)
