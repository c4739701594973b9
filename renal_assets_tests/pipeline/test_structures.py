"""The shipped detector on real tissue, and a segmenter taught on synthetic slides."""

import json
import shutil

import numpy as np
import pytest

from renal_assets.demo.biopsy import write_slide
from renal_assets.imaging.readers import open_slide
from renal_assets_tests.support import EventLog, edit, put_annotated, renal, rows, shared

SETTINGS = 'methods = ["morphometry"]\n[ingest]\nsettle_seconds = 0\n'
ALL = ("glomerulus", "sclerosed_glomerulus", "arteriole", "tubule", "interstitium")


def measures(study, slide):
    return dict(rows(study, f"SELECT feature, score FROM scores WHERE biopsy_id = '{slide}'"))


def test_detection_sections_and_a_round_of_correction(tmp_path):
    with open_slide(shared("data/hubmap/slides/0486052bb.tif")) as slide:
        core = slide.read_box((4200, 550, 1800, 512), (1800, 512))
    lane = np.pad(core, ((128, 128), (124, 124), (0, 0)), constant_values=245)
    (tmp_path / "slides").mkdir()
    (tmp_path / "study.toml").write_text(SETTINGS)
    write_slide(tmp_path / "slides" / "one.tif", lane, 2.0)
    write_slide(tmp_path / "slides" / "three.tif", np.vstack([lane] * 3), 2.0)
    assert renal("run", tmp_path) == 0
    one, three = measures(tmp_path, "one"), measures(tmp_path, "three")
    assert one["glomerulus_count"] >= 5
    assert three["glomerulus_count"] == one["glomerulus_count"]
    assert three == pytest.approx(one, rel=0.05)
    assert rows(tmp_path, "SELECT DISTINCT section FROM glomeruli ORDER BY 1") == [(1,), (2,), (3,)]
    assert rows(tmp_path, "SELECT DISTINCT source FROM scores") == [("detector",)]
    assert rows(tmp_path, "SELECT DISTINCT region FROM slides") == [("estimated cortex",)]

    exported = json.loads((tmp_path / "results" / "outlines" / "one.geojson").read_text())
    named = [(f["properties"]["classification"]["name"], f) for f in exported["features"]]
    glomeruli = [feature for name, feature in named if name == "Glomerulus"]
    exported["features"].remove(glomeruli[0])
    (corrected := tmp_path / "annotations" / "one.geojson").parent.mkdir()
    corrected.write_text(text := json.dumps(exported))
    (tmp_path / "annotations" / "three.geojson").write_text(json.dumps(glomeruli[:1]))
    assert renal("run", tmp_path) == 0
    assert measures(tmp_path, "one")["glomerulus_count"] == one["glomerulus_count"] - 1
    assert rows(tmp_path, "SELECT DISTINCT source FROM scores") == [("annotation",)]
    assert rows(
        tmp_path, "SELECT slide_id FROM slides WHERE flags LIKE '%more_glomeruli_found%'"
    ) == [("three",)]

    with (tmp_path / "study.toml").open("a") as settings:
        settings.write(
            '[segmenter]\nadd_to_annotations = true\nsteps = 2\ntest_patients = ["three"]'
        )
    assert renal("run", tmp_path) == 0
    assert rows(tmp_path, "SELECT DISTINCT biopsy_id, source FROM scores ORDER BY 1") == [
        ("one", "annotation"),
        ("three", "mixed"),
    ]
    assert renal("segmenter", "train", tmp_path) == 0
    assert rows(tmp_path, "SELECT n_slides, active FROM models WHERE kind = 'segmenter'") == [
        (0, False),
        (1, True),
    ]
    assert corrected.read_text() == text


def test_unannotated_tissue_is_not_taken_for_background(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(SETTINGS)
    put_annotated(tmp_path, "a", 0)
    assert renal("segmenter", "train", tmp_path) == 2
    assert "class Complete" in capsys.readouterr().err


def test_six_classes_and_the_backbone_as_the_tile_encoder(tmp_path):
    settings = (
        "[segmenter]\nsteps = 150\nmpp = 2.0\n[tiles]\nsize = 64\nmpp = 2.0\n[words]\nk = 4\n"
    )
    (tmp_path / "study.toml").write_text(SETTINGS + settings)
    for seed in range(3):
        put_annotated(tmp_path, f"s{seed}", seed, ALL)
    assert renal("segmenter", "train", tmp_path) == 0
    dice = dict(rows(tmp_path, "SELECT structure, dice FROM segmenter_metrics"))
    assert set(dice) == {*ALL, "detection"}
    assert min(dice.values()) > 0.7, dice
    shutil.rmtree(tmp_path / "annotations")
    edit(tmp_path / "study.toml", '["morphometry"]', '["morphometry", "words"]')
    assert renal("run", tmp_path) == 0
    found = measures(tmp_path, "s0")
    assert found["glomerulus_count"] == 8
    assert 0 < found["sclerosed_share"] < 1
    assert sum(v for name, v in found.items() if name.endswith("_fraction")) == pytest.approx(
        0.95, abs=0.051
    )
    log, distances = EventLog(tmp_path), rows(tmp_path, "SELECT distance FROM tiles")
    edit(tmp_path / "study.toml", "[words]", "[encoder]\nfrom_segmenter = true\n[words]")
    assert renal("run", tmp_path) == 0
    assert {asset for asset, _ in log.new_for_slides()} == {"tile_embeddings", "tile_words"}
    assert rows(tmp_path, "SELECT distance FROM tiles") != distances
    edit(tmp_path / "study.toml", "[words]", "[cortex]\nreach_um = 100\n[words]")
    assert renal("run", tmp_path) == 0
    assert {asset for asset, _ in log.new_for_slides()} == {"cortex", "morphometry", "tile_words"}
    assert len(rows(tmp_path, "FROM tiles")) < len(distances)
