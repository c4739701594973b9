"""A study of every released format opens whole. Never write one of these archives again."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import renal_assets as ra
from renal_assets.imaging.pictures import load_picture
from renal_assets.report.biopsy_pages import _copy_crops
from renal_assets.results.models import FORMAT
from renal_assets.results.tile_store import create_tiles, store_tiles
from renal_assets_tests.releases.freeze import MADE_AGAIN, split_header
from renal_assets_tests.support import (
    ALL_TISSUE,
    PLAIN_REPORT,
    REPOSITORY,
    TOY,
    WITHOUT_REPORT,
    EventLog,
    edit,
    measures,
    put_slide,
    renal,
    rows,
    use_catalog,
)

SCORES = (
    "SELECT biopsy_id, feature, name, model_id, score, ci_low, ci_high FROM scores ORDER BY ALL"
)
WEIGHTS = {
    1: Path(__file__).with_name("format-1-detector.safetensors"),
    # When the shipped weights change, the earlier ones must be kept for this test.
    2: REPOSITORY / "renal_assets/networks/tissue_model.safetensors",
}


def unpack(released, folder):
    with tarfile.open(Path(__file__).with_name(f"format-{released}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    [header] = folder.glob("models/segmenter/*")
    header.write_bytes(header.read_bytes() + split_header(WEIGHTS[released].read_bytes())[1])


@pytest.mark.parametrize("released", range(1, FORMAT + 1))
def test_a_released_study_keeps_its_models_and_scores(released, tmp_path, capsys):
    unpack(released, tmp_path)
    use_catalog(tmp_path, (*WITHOUT_REPORT, TOY))  # as a later release would add a method
    stored, models, log = (
        rows(tmp_path, SCORES),
        set(tmp_path.glob("models/*/*")),
        EventLog(tmp_path),
    )
    flags = rows(tmp_path, "SELECT flags FROM slides")
    assert len(rows(tmp_path, "SELECT DISTINCT method FROM scores")) == 5
    for path in tmp_path.glob("results/steps/patient_scores/*/receipt.json"):
        path.unlink()  # so that the scores are pooled again from the slides' stored results
    assert renal("run", tmp_path) == 0
    assert rows(tmp_path, SCORES) == [pytest.approx(row) for row in stored]
    assert set(tmp_path.glob("models/*/*")) == models
    made = {asset for asset, _ in log.new_for_slides(computed_only=True)}
    assert made == {*MADE_AGAIN, "slide_quality"} - {"slide_view"}
    assert rows(tmp_path, "SELECT flags FROM slides") == flags
    assert 'add "toy" to methods' in capsys.readouterr().out


def test_the_words_keep_their_earlier_defaults_until_all_is_refitted(tmp_path):
    unpack(2, tmp_path)
    edit(tmp_path / "study.toml", "[tiles]", "methods = ['words']\n[tiles]")
    use_catalog(tmp_path, WITHOUT_REPORT)
    study = ra.open_study(tmp_path)

    def state(summary):
        [(settings,)] = rows(tmp_path, f"SELECT settings FROM {dictionary}")
        tiles, words = (json.loads(settings)[section] for section in ("tiles", "words"))
        is_told = "refit STUDY --colour" in str(summary.notices)
        [(bits,)] = rows(tmp_path, f"SELECT metrics ->> 'bits' FROM {encoder}")
        return tiles["normalizer"], words["damping"], bits, is_told

    dictionary = "models WHERE active AND kind = 'visual_dictionary'"
    encoder = "models WHERE active AND kind = 'tile_encoder'"
    assert state(study.run()) == ("levelled", 16, None, True)
    before, earlier = rows(tmp_path, SCORES), study.model("visual_dictionary").model_id
    assert state(study.refit(colour=True)) == ("density", 0.5, "8", False)
    assert rows(tmp_path, SCORES) != before
    study.use_models(earlier)
    assert state(study.run()) == ("levelled", 16, None, False)
    assert rows(tmp_path, SCORES) == before


def test_format_1_is_told_of_its_detector_until_it_moves_on(tmp_path, capsys):
    unpack(1, tmp_path)
    shutil.rmtree(tmp_path / "glomeruli")
    edit(
        tmp_path / "study.toml",
        "[tiles]",
        f"methods = ['words', 'morphometry']\n{ALL_TISSUE}[tiles]",
    )
    put_slide(tmp_path / "slides" / "new.tif", 5)

    def tells(*command):
        assert renal(*command) == 0
        said = " ".join("".join(capsys.readouterr()).split())
        return "refit STUDY --segmenter" in said

    use_catalog(tmp_path, PLAIN_REPORT)
    assert tells("run", tmp_path)
    use_catalog(tmp_path, WITHOUT_REPORT)
    assert tells("status", tmp_path)
    assert "misses most sclerosed glomeruli" in (tmp_path / "results/report/index.html").read_text()
    assert measures(tmp_path, "new").keys() == measures(tmp_path, "slide0").keys()
    assert "cortex_area" not in measures(tmp_path, "new")
    before = rows(tmp_path, SCORES)
    [(earlier,)] = rows(tmp_path, "SELECT model_id FROM models WHERE kind = 'segmenter'")
    assert not tells("refit", tmp_path, "--segmenter")
    assert measures(tmp_path, "new")["cortex_area"] == pytest.approx(0.7 * 0.4, rel=0.1)
    assert tells("model", "use", tmp_path, earlier)
    assert rows(tmp_path, SCORES) == before


def test_the_report_shows_the_crops_of_an_earlier_release(tmp_path):
    """Those have no small pictures. The archives hold no crops, so here is such a store."""
    create_tiles(tmp_path, 2, 384, 8, None)
    store_tiles(
        tmp_path, 0, np.stack([np.full((384, 384, 3), grey, np.uint8) for grey in (40, 200)])
    )
    _copy_crops(tmp_path, 2, tmp_path)
    shown = [load_picture(tmp_path / f"{index}.jpg") for index in (0, 1)]
    assert [(len(picture), picture.mean()) for picture in shown] == [(160, 40), (160, 200)]
