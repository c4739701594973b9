import json

import pytest

from renal_assets.study.conventions import Conventions
from renal_assets.study.slide_list import read_slide_list
from renal_assets_tests.support import new_study, put_slide, renal


def test_init_fills_in_a_pattern_and_overwrites_nothing(tmp_path, capsys):
    names = ["P12_pas_1", "=1+1_HE_2", "odd"]
    (tmp_path / "slides").mkdir()
    for name in names:
        (tmp_path / "slides" / f"{name}.svs").touch()
    assert renal("init", tmp_path, "--pattern", "{patient}-{stain}") == 0
    assert renal("init", tmp_path, "--pattern", "{patient}_{stain}_*") == 0
    assert "does not fit odd" in capsys.readouterr().out
    details, notices = read_slide_list(tmp_path, names, Conventions())
    assert [(d.patient_id, d.stain) for d in details.values()] == [
        ("P12", "PAS"),
        ("=1+1", "H&E"),
        (None, "unspecified"),
    ]
    assert notices == []
    written = (tmp_path / "slides.csv").read_text()
    assert "'=1+1_HE_2,'=1+1," in written
    (tmp_path / "study.toml").write_text("seed = 3")
    assert renal("init", tmp_path) == 0
    assert (tmp_path / "slides.csv").read_text() == written
    assert (tmp_path / "study.toml").read_text() == "seed = 3"
    assert renal("init", tmp_path, "--pattern", "{pateint}") == 2


def test_status_says_what_a_run_would_do_and_writes_nothing(study, capsys):
    assert renal("status", study) == 0
    assert "would do nothing" in capsys.readouterr().out
    put_slide(study / "slides" / "[red]d.tif", seed=9)
    files = {path: path.stat().st_mtime_ns for path in study.rglob("*")}
    assert renal("status", study) == 0
    shown = capsys.readouterr().out
    assert "[red]d: slide_scan, segmentation, structures" in shown
    assert "provisional" in shown
    assert files == {path: path.stat().st_mtime_ns for path in study.rglob("*")}


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("csv", "t,n,x\n'=1+1,-0.5,\n"),
        ("json", json.dumps([{"t": "=1+1", "n": -0.5, "x": None}]) + "\n"),
    ],
)
def test_sql_formats(output, expected, fitted_toy, capsys):
    assert renal("sql", fitted_toy, "SELECT '=1+1' t, -0.5 n, NULL x", "--format", output) == 0
    assert capsys.readouterr().out == expected


@pytest.mark.parametrize("command", ["run", "status", "refit", "prune", "ui"])
def test_a_folder_that_is_no_study(command, tmp_path, capsys):
    assert renal(command, tmp_path) == 2
    assert "slides" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_demo_keeps_out_of_a_folder_in_use(toy):
    assert renal("demo", toy) == 2
    assert not (toy / "SYNTHETIC.txt").exists()


def test_a_piped_run_says_a_line_for_each_round_and_for_each_flag(toy, capsys):
    for number in range(8):
        (toy / "slides" / f"twin{number}.tif").symlink_to(toy / "slides" / "a.tif")
    assert renal("run", toy) == 0
    shown, progress = capsys.readouterr()
    assert "8 slides: slide_scan, toy_shades" in progress
    assert "twin" not in progress
    assert [line for line in shown.splitlines() if "twin" in line] == [
        f"flagged {flag}: a, twin0, twin1, twin2, twin3 and 4 more"
        for flag in ("duplicate", "two_patients")
    ]


@pytest.mark.parametrize(
    ("methods", "message"),
    [("['word']", "has no word, only words"), ("['spatial']", 'add "words"')],
)
def test_methods_that_cannot_be_had(methods, message, tmp_path, capsys):
    (new_study(tmp_path, f"methods = {methods}") / "slides" / "a.svs").touch()
    assert renal("status", tmp_path) == 2
    assert message in capsys.readouterr().err
