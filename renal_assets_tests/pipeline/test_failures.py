"""A bad slide fails alone, with its cause."""

import os
import re
import shutil
import subprocess
import sys

import cv2
import dagster as dg
import numpy as np
import pytest
import zarr

from renal_assets.demo.biopsy import draw_biopsy, write_slide
from renal_assets.pipeline.catalog import step_list
from renal_assets_tests.imaging import formats
from renal_assets_tests.support import (
    ALL_TISSUE,
    REPOSITORY,
    EventLog,
    annotate,
    edit,
    environment,
    failed_checks,
    instance_of,
    put_slide,
    renal,
    rows,
    scores,
    shared,
    small_core,
    statuses,
)


def test_bad_slides_fail_alone_and_are_not_tried_again(study, capsys):
    before, slides = scores(study), study / "slides"
    (slides / "empty.svs").touch()
    (slides / "corrupt.svs").write_bytes(b"not a slide" * 100)
    write_slide(slides / "blank.tif", np.full((1024, 1024, 3), 240, np.uint8))
    write_slide(slides / "coarse.tif", small_core(4), mpp=1.2)
    write_slide(slides / "zblurred.tif", cv2.GaussianBlur(small_core(5), (0, 0), 5))
    formats.plain_png(study, small_core(6)).rename(slides / "region.png")
    assert renal("run", study) == 1
    errors = dict(rows(study, "SELECT slide_id, error FROM slides WHERE status = 'failed'"))
    causes = {
        "empty": "empty",
        "corrupt": "damaged",
        "blank": "No tissue",
        "coarse": "[tiles] mpp",
        "region": "mpp column",
    }
    assert errors.keys() == causes.keys()
    progress = capsys.readouterr().err
    assert progress.count("failed: coarse") == 1
    assert progress.index("failed: coarse") < progress.index("score_tables")
    assert all(cause in errors[name] for name, cause in causes.items())
    assert [row for row in scores(study) if row[0] != "zblurred"] == before
    assert rows(study, "SELECT status, flags FROM slides WHERE slide_id = 'zblurred'") == [
        ("ok", "out_of_focus, few_glomeruli, unlike_model")
    ]
    with instance_of(study) as instance:
        failed = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))
        assert sorted(run.tags["dagster/partition"] for run in failed) == sorted(causes)
        runs = instance.get_runs_count()
        assert renal("run", study) == 1
        assert instance.get_runs_count() == runs
    checks = failed_checks(study)
    assert checks.keys() == {
        *(("enough_glomeruli", name) for name in ("a", "b", "c", "coarse", "zblurred")),
        ("has_tissue", "blank"),
        ("in_focus", "zblurred"),
        ("fits_model", "zblurred"),
    }
    assert all({"value", "limit", "cause"} <= shown.keys() for shown in checks.values())
    [(blurred,)] = rows(study, "SELECT blurred_share FROM slides WHERE slide_id = 'zblurred'")
    assert checks["in_focus", "zblurred"].items() >= {"value": blurred, "limit": 0.25}.items()


def test_a_cortex_off_the_tissue_gives_no_rows_rather_than_zeros(study):
    annotate(study / "annotations" / "a.geojson", Cortex=(9000, 9000, 9500, 9500))
    assert renal("run", study) == 1
    assert statuses(study)["a"] == "failed"
    assert {row[0] for row in scores(study)} == {"b", "c"}


def test_a_store_that_lost_a_file_is_rebuilt_not_read_as_zeros(study):
    [(store,)] = rows(study, "SELECT embedding_store FROM slides WHERE slide_id = 'a'")
    shutil.rmtree(study / store / "c")
    log = EventLog(study)
    edit(study / "study.toml", "k = 4", "k = 5")
    assert renal("run", study) == 0
    assert ("tile_embeddings", "a") in log.new_for_slides(computed_only=True)
    assert zarr.open(study / store, mode="r")[:].any()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("[encoder]\nname = 'no_such_net'", "cannot be loaded"),
        ("[encoder]\nweights = 'absent.pt'", "is no file"),
        ("[compute]\ndevice = 'cuda:99'", r"[compute] device"),
    ],
)
def test_a_setting_that_cannot_work_stops_the_run_and_fails_no_slide(
    setting, message, study, capsys
):
    before = scores(study)
    put_slide(study / "slides" / "d.tif", seed=9)
    edit(study / "study.toml", "[words]", f"{setting}\n[words]")
    assert renal("run", study) == 2
    assert message in capsys.readouterr().err
    assert scores(study) == before


def test_a_backup_of_the_models_scores_with_no_internet_and_no_cache(study, tmp_path):
    before = scores(study)
    shutil.rmtree(study / "results")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = [sys.executable, "-m", "renal_assets", "run", study]
    subprocess.run(command, env=environment(study) | offline, check=True)
    assert scores(study) == before


def test_an_empty_slides_folder_changes_nothing(toy):
    before = scores(toy)
    for path in (toy / "slides").iterdir():
        path.unlink()
    assert (renal("run", toy), renal("prune", toy)) == (2, 2)
    assert scores(toy) == before


def test_real_formats(tmp_path):
    (tmp_path / "slides").symlink_to(shared("data/formats/slides"))
    (tmp_path / "study.toml").write_text(
        f"{ALL_TISSUE}[words]\nk = 4\n[ingest]\nsettle_seconds = 0\n"
    )
    assert renal("run", tmp_path) == 1
    [(name, error)] = rows(tmp_path, "SELECT slide_id, error FROM slides WHERE status != 'ok'")
    assert "TRITC" in name
    assert "fluorescence" in error
    twins = "WHERE slide_id ILIKE 'cmu-1%'"
    svs, dicom = rows(
        tmp_path, f"SELECT list((x, y) ORDER BY y, x) FROM tiles {twins} GROUP BY slide_id"
    )
    assert svs == dicom
    svs, dicom = (
        zarr.open(tmp_path / path)[:]
        for (path,) in rows(tmp_path, f"SELECT tile_store FROM slides {twins}")
    )
    assert np.abs(svs.astype(int) - dicom).mean() < 8


def test_awkward_names_corrupt_tiles_and_a_rescan(study):
    slides, source = study / "slides", study / "slides" / "a.tif"
    fine = ["Müller 腎生検, [2] v1.2", "UPPER"]
    for name in (
        f"{fine[0]}.tif",
        "UPPER.TIF",
        "twin.tif",
        "twin.svs",
        os.fsdecode(b"caf\xe9.tif"),
    ):
        (slides / name).symlink_to(source)
    for name in ("._a.svs", "Thumbs.db"):
        (slides / name).write_bytes(b"junk")
    (slides / "link.svs").symlink_to("nowhere.svs")
    for name, cells in (("spotted", [(2, 2)]), ("ruined", [(2, n) for n in range(2, 10)])):
        write_slide(slides / f"{name}.tif", draw_biopsy(0.3, 7)[0])
        formats.corrupt(slides / f"{name}.tif", cells)
    annotate(study / "annotations" / "b.geojson", Cortex=(0, 0, 1500, 1200))
    assert renal("model", "use", study, rows(study, "SELECT model_id FROM scores")[0][0]) == 1
    errors = dict(rows(study, "SELECT slide_id, error FROM slides WHERE status = 'failed'"))
    causes = {"twin": "2 files", "caf?": "UTF-8", "link": "nowhere", "ruined": "limit is 5%"}
    assert errors.keys() == causes.keys()
    assert all(cause in errors[name] for name, cause in causes.items())
    assert statuses(study).keys() - causes.keys() == {*"abc", *fine, "spotted"}
    spotted = "WHERE slide_id = 'spotted'"
    assert rows(study, f"SELECT n_damaged_tiles, flags LIKE '%damaged%' FROM slides {spotted}") == [
        (4, True)
    ]
    assert (
        rows(study, f"FROM tiles {spotted} AND x BETWEEN 512 AND 767 AND y BETWEEN 512 AND 767")
        == []
    )
    put_slide(slides / "b.tif", seed=11)
    assert renal("run", study) == 1
    assert rows(study, "SELECT slide_id FROM slides WHERE flags LIKE '%predate_scan%'") == [("b",)]


def test_a_passing_error_is_retried_and_a_lasting_one_is_not_final(toy):
    put_slide(toy / "slides" / "d.tif", seed=9)
    (toy / "d.fault").write_text("EIO EIO EIO EIO")
    assert renal("run", toy) == 1
    assert "Input/output error" in rows(toy, "SELECT error FROM slides WHERE slide_id = 'd'")[0][0]
    assert (toy / "d.fault").read_text() == "EIO"
    assert renal("run", toy) == 0
    assert statuses(toy)["d"] == "ok"


def test_every_flag_has_a_check(toy):
    (toy / "slides" / "twin.tif").symlink_to(toy / "slides" / "a.tif")
    (toy / "slides.csv").write_text("slide_id,patient_id,mpp\na,a,\nb,b,0.6\nc,c,\ntwin,,\n")
    assert renal("run", toy) == 0
    checks = failed_checks(toy)
    assert checks["no_duplicates", None]["found"] == "a, twin"
    assert checks["patients_known", None]["found"] == "twin"
    assert checks["pixel_size_agrees", "b"]["value"] == pytest.approx(1 / 6, abs=0.001)
    manual = (REPOSITORY / "docs" / "tables.md").read_text().partition("## Flags")[2]
    listed = set(re.findall(r"^\| `(\w+)` \| `(\w+)` \|", manual, re.M))
    owners = step_list().assets["slide_quality"], step_list().assets["score_tables"]
    assert listed == {(check.flag, check.name) for own in owners for check in own.checks}
