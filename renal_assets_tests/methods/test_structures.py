"""Lee's segmenter of fine structures, trained on synthetic slides."""

import shutil

import pytest

from renal_assets_tests.support import (
    ALL_TISSUE,
    WORD_ASSETS,
    EventLog,
    edit,
    measures,
    needs_quick_training,
    put_annotated,
    renal,
    rows,
)

SETTINGS = f'methods = ["morphometry"]\n{ALL_TISSUE}[ingest]\nsettle_seconds = 0\n'
ALL = ("glomerulus", "sclerosed_glomerulus", "arteriole", "tubule", "interstitium")


def test_unannotated_tissue_is_not_taken_for_background(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(SETTINGS)
    put_annotated(tmp_path, "a", 0)
    assert renal("segmenter", "train", tmp_path) == 2
    assert "class Complete" in capsys.readouterr().err


def test_six_classes_and_the_backbone_as_the_tile_encoder(tmp_path):
    needs_quick_training()
    settings = "[segmenter]\nsteps = 56\n[tiles]\nsize = 64\nmpp = 2.0\n[words]\nk = 4\n"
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
    assert {asset for asset, _ in log.new_for_slides()} == WORD_ASSETS - {"normalized_tiles"}
    assert rows(tmp_path, "SELECT distance FROM tiles") != distances
