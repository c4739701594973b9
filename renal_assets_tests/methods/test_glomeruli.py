"""Sato's method, on a synthetic study of annotated slides and one folder of crops."""

import json
import shutil

import dagster as dg
import numpy as np
import pytest
import shapely
from PIL import Image

from renal_assets.demo.biopsy import draw_biopsy
from renal_assets.pipeline.catalog import CATALOG
from renal_assets.study.annotations.geojson import qupath_feature
from renal_assets_tests.support import (
    PLAIN_REPORT,
    WITHOUT_REPORT,
    EventLog,
    edit,
    instance_of,
    needs_quick_training,
    put_annotated,
    renal,
    rows,
    scores,
    statuses,
    use_catalog,
)

SETTINGS = """methods = ["glomeruli", "patches", "morphometry"]
[cortex]
estimate = false
[ingest]
settle_seconds = 0
[glomeruli]
size = 64
k = 2
saliency_channels = 4
[patches]
k = 3
sample = 200
"""
FITS = {"glomerulus_model", "patch_model", "stain_reference", "cluster_examples"}


def put_crops(folder, change=lambda crop: crop):
    pixels, outlines = draw_biopsy(0.5, 50, glomeruli=8)
    folder.mkdir(parents=True)
    for number, outline in enumerate(outlines["glomerulus"] + outlines["sclerosed_glomerulus"]):
        left, top, right, bottom = map(int, outline.bounds)
        Image.fromarray(change(pixels[top:bottom, left:right])).save(
            folder / f"g{number}.png", compress_level=1
        )


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    root = tmp_path_factory.mktemp("glomeruli")
    (root / "study.toml").write_text(SETTINGS)
    for seed in range(6):
        put_annotated(root, f"s{seed}", seed)
    put_crops(root / "glomeruli" / "cut")
    use_catalog(root, PLAIN_REPORT)
    archive = tmp_path_factory.mktemp("archive")
    for folder in ("slides", "glomeruli"):  # as links, so that a copy hashes nothing
        (root / folder).rename(archive / folder)
        (root / folder).mkdir()
        for path in (archive / folder).iterdir():
            (root / folder / path.name).symlink_to(path)
    assert renal("run", root) == 0
    return root


@pytest.fixture
def study(fitted, tmp_path):
    copy = shutil.copytree(fitted, tmp_path / "study", symlinks=True)
    use_catalog(copy, WITHOUT_REPORT)
    return copy


def test_the_clusters_find_sclerosis_and_the_scores_are_means(fitted):
    kinds = rows(
        fitted, "SELECT DISTINCT cluster, structure FROM glomeruli WHERE source = 'annotation'"
    )
    assert sorted(cluster for cluster, _ in kinds) == [1, 2]
    for method, table, total in (
        ("glomeruli", "glomerulus_scores", 1),
        ("patches", "patch_scores", 16),
    ):
        means = rows(
            fitted, f"SELECT slide_id, feature, avg(score) FROM {table} GROUP BY ALL ORDER BY ALL"
        )
        stored = rows(
            fitted,
            f"SELECT biopsy_id, feature, score FROM scores WHERE method = '{method}' ORDER BY ALL",
        )
        assert stored == [(slide, feature, pytest.approx(mean)) for slide, feature, mean in means]
        assert sum(score for *_, score in stored) == pytest.approx(7 * total)
    [(metrics,)] = rows(fitted, "SELECT metrics FROM models WHERE kind = 'glomerulus_model'")
    assert json.loads(metrics).items() >= {"split": "patient", "auroc_ovr": 1}.items()
    assert rows(fitted, "SELECT seed_ari > 0.9 FROM models WHERE kind = 'patch_model'") == [(True,)]
    assert "autoencoder" not in (fitted / "results/report/index.html").read_text()
    examples = rows(fitted, "SELECT picture FROM cluster_examples WHERE method = 'glomeruli'")
    assert [Image.open(fitted / path).size for (path,) in examples] == [(5 * 64, 64)] * 10


def test_the_statistics_are_published_before_the_saliency_is_begun(fitted):
    with instance_of(fitted) as instance:
        times = [
            instance.fetch_materializations(dg.AssetKey(name), limit=1).records[0].storage_id
            for name in ("association_tables", "cluster_examples", "report")
        ]
    assert times == sorted(times)


def test_turned_crops_score_the_same_and_need_no_fit(study):
    use_catalog(study, PLAIN_REPORT)
    before, log = scores(study), EventLog(study)
    put_crops(study / "glomeruli" / "turned", lambda crop: np.rot90(crop)[::-1])
    assert renal("run", study) == 0
    new = log.new()
    assert {slide for _, slide in new} == {"turned", None}
    assert not FITS & {asset for asset, _ in new}
    assert scores(study)[: len(before)] == before
    cut, turned = (
        [
            p
            for (p,) in rows(
                study, f"SELECT score FROM glomerulus_scores WHERE slide_id = '{name}'"
            )
        ]
        for name in ("cut", "turned")
    )
    assert turned == pytest.approx(cut, abs=0.01)


def test_an_edited_annotation_redoes_that_slides_glomeruli_and_reports_strays(study):
    log, path = EventLog(study), study / "annotations" / "s1.geojson"
    drawn = json.loads(path.read_text())
    strays = [shapely.Point(90_000, 500).buffer(150), shapely.Point(500, 60).buffer(40)]
    drawn["features"][:1] = [qupath_feature(stray, "glomerulus", (0, 0)) for stray in strays]
    path.write_text(json.dumps(drawn))
    assert renal("run", study) == 0
    new = log.new_for_slides()
    assert {slide for _, slide in new} == {"s1"}
    assert not {"slide_scan", "segmentation"} & {asset for asset, _ in new}
    reasons = rows(study, "SELECT reason FROM outlines_left_out ORDER BY x")
    assert reasons == [("It is off the tissue.",), ("It is off the slide.",)]
    assert rows(study, "SELECT n_glomeruli, flags FROM slides WHERE slide_id = 's1'") == [
        (7, "outlines_left_out, few_glomeruli")
    ]


def test_the_same_seed_gives_the_same_models(study):
    before, models = scores(study), rows(study, "SELECT model_id FROM models")
    assert renal("refit", study) == 0
    assert (scores(study), rows(study, "SELECT model_id FROM models")) == (before, models)


def test_another_level_of_a_biopsy_does_not_narrow_its_intervals(study):
    query = "SELECT feature, score, ci_low, ci_high FROM scores WHERE patient_id = 's1'"
    before = rows(study, query)
    assert all(low <= score <= high and low < high for _, score, low, high in before)
    for folder, suffix in (("slides", "tif"), ("annotations", "geojson")):
        shutil.copy(study / folder / f"s1.{suffix}", study / folder / f"level.{suffix}")
    (study / "slides.csv").write_text("slide_id,patient_id\ns1,s1\nlevel,s1\n")
    assert renal("run", study) == 0
    assert rows(study, query) == [pytest.approx(row) for row in before]


def test_the_papers_settings_on_a_small_network(study):
    needs_quick_training()
    use_catalog(study, CATALOG)
    edit(study / "study.toml", ', "morphometry"]', ']\npreset = "sato2021"')
    edit(
        study / "study.toml",
        "size = 64",
        'size = 32\nencoder = "resnet18.tv_in1k"\ntrained_convolutions = 1',
    )
    assert renal("run", study) == 0
    [(metrics,)] = rows(
        study, "SELECT metrics FROM models WHERE kind = 'glomerulus_model' AND active"
    )
    assert json.loads(metrics)["split"] == "image"
    assert json.loads(metrics)["auroc_ovr"] > 0.9
    assert rows(study, "SELECT count(*) FROM cluster_examples") == [(25,)]
    assert "autoencoder codes" in (study / "results/report/index.html").read_text()
    totals = rows(
        study, "SELECT sum(score) FROM scores WHERE method = 'patches' GROUP BY biopsy_id"
    )
    assert totals == [(pytest.approx(16),)] * 7


def test_too_few_crops_fail_no_slide_and_a_damaged_one_only_its_own(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(SETTINGS.replace("k = 3", "k = 10"))
    put_crops(tmp_path / "glomeruli" / "few")
    (tmp_path / "glomeruli" / "bad").mkdir()
    (tmp_path / "glomeruli" / "bad" / "g1.png").write_text("no picture")
    assert renal("run", tmp_path) == 1
    assert statuses(tmp_path) == {"bad": "failed", "few": "ok"}
    shown = capsys.readouterr().out
    assert "g1.png" in shown
    assert "no scores of glomeruli yet" in shown
    assert rows(tmp_path, "SELECT count(*), count(cluster) FROM glomeruli") == [(8, 0)]
    assert scores(tmp_path) == []
