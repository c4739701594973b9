"""Kills, a full disk, lost shares and damaged results: nothing is lost, and nothing is wrong."""

import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from renal_assets.methods.words import embedding
from renal_assets_tests.support import (
    EventLog,
    Watcher,
    edit,
    published,
    put_slide,
    renal,
    rows,
    scores,
    statuses,
)

pytestmark = pytest.mark.usefixtures("without_figures")

KILLS = int(os.environ.get("RENAL_KILLS", "2"))


def start(*arguments):
    """A command in another process, once it has begun its first run."""
    command = [sys.executable, "-m", "renal_assets", *arguments]
    process = subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    process.stderr.readline()
    return process


def test_kills_at_random_moments(study, tmp_path):
    """Three more slides outgrow the models, so the kills fall on fits and the swap too."""
    for seed in (3, 4, 5):
        put_slide(tmp_path / f"{seed}.tif", seed)
        (study / "slides" / f"{seed}.tif").symlink_to(tmp_path / f"{seed}.tif")
    calm, old = shutil.copytree(study, tmp_path / "calm", symlinks=True), scores(study)
    assert renal("run", calm) == 0
    chance, kills = random.Random(0), 0
    while kills < KILLS:
        copy = shutil.copytree(study, tmp_path / f"after {kills} kills", symlinks=True)
        with Watcher(copy) as seen:
            while kills < KILLS:
                before = published(copy)
                with start("run", copy) as process:
                    for _ in range(chance.randrange(7)):  # a line for each run that starts
                        process.stderr.readline()
                    time.sleep(chance.uniform(0, 1.2))
                    (os.kill if kills % 2 else os.killpg)(process.pid, signal.SIGKILL)
                    process.stderr.read()  # ends only when no child is left
                assert before.items() <= published(copy).items()
                if process.returncode != -signal.SIGKILL:
                    assert process.returncode == 0
                    break
                kills += 1
            assert renal("run", copy) == 0
        assert scores(copy) == scores(calm)
        assert all(found in (old, scores(calm)) for found in seen)
        assert list(copy.glob("results/drafts/*")) == []


def test_ctrl_c_stops_at_once_and_two_runs_then_share_the_work(study):
    put_slide(study / "slides" / "d.tif", seed=9)
    with start("run", study) as process:
        assert any("d: " in line for line in process.stderr)
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, len(statuses(study))) == (130, 3)
    with start("run", study) as other:
        assert renal("run", study) == 0
        other.stderr.read()
    assert (other.returncode, statuses(study)["d"]) == (0, "ok")


def test_a_full_disk_stops_the_run_and_fails_no_slide(study, monkeypatch, capsys):
    before = scores(study)
    put_slide(study / "slides" / "d.tif", seed=9)

    def write_to_a_full_device(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(embedding, "store_tiles", write_to_a_full_device)
        assert renal("run", study) == 2
    assert "is full" in capsys.readouterr().err
    assert scores(study) == before
    assert renal("run", study) == 0


@pytest.mark.parametrize("layout", ["links", "subfolder"])
def test_a_share_that_is_not_mounted_changes_nothing(layout, study, tmp_path, capsys):
    share = tmp_path / "share" if layout == "links" else study / "slides" / "share"
    share.mkdir()
    for name in ("a.tif", "b.tif"):
        shutil.copy(study / "slides" / name, share / name)
        (study / "slides" / name).unlink()
        if layout == "links":
            (study / "slides" / name).symlink_to(share / name)
    assert renal("run", study) == 0
    before = scores(study)
    for path in share.iterdir():
        path.unlink()
    assert renal("run", study) == 2
    assert "Mount the share" in capsys.readouterr().err
    assert scores(study) == before


def test_a_copy_with_read_only_slides_recomputes_nothing(study, tmp_path):
    copy = shutil.copytree(study, tmp_path / "copy", copy_function=shutil.copyfile)
    (copy / "slides").chmod(0o555)
    before = published(copy)
    assert renal("run", copy) == 0
    assert (published(copy), scores(copy)) == (before, scores(study))


def test_damage_of_any_kind_is_noticed_and_rebuilt(study):
    before, log, results = scores(study), EventLog(study), study / "results"
    [(tiles,)] = rows(study, "SELECT tile_store FROM slides WHERE slide_id = 'a'")
    flipped = [
        next((study / tiles).glob("c/*/*/*/*")),
        next(results.glob("steps/tile_words/*/*.parquet")),
    ]
    for path in (*flipped, results / "renal.duckdb"):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 1
        path.chmod(0o644)
        path.write_bytes(data)
    next(results.glob("steps/slide_scan/*/receipt.json")).write_text("{")
    shutil.rmtree(next(results.glob("steps/cortex/*")))
    (results / "report" / "biopsies.html").unlink()
    assert renal("run", study) == 0
    rebuilt = sorted(asset for asset, _ in log.new_for_slides(computed_only=True))
    assert rebuilt == ["cortex", "normalized_tiles", "slide_scan", "tile_words"]
    assert scores(study) == before
    assert (results / "report" / "biopsies.html").exists()


def dying_at(name, folder, *arguments):
    """Run a command whose processes die on opening a file, as with a bug in a C library."""
    (folder / "sitecustomize.py").write_text(
        "import os, sys\nsys.addaudithook(lambda event, given: event == 'open' "
        f"and str(given[0]).endswith({name!r}) and os.kill(os.getpid(), 9))"
    )
    return subprocess.run(
        [sys.executable, "-m", "renal_assets", *arguments],
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )


def test_a_slide_that_kills_its_process_fails_alone(study, tmp_path):
    for name, seed in (("bad", 8), ("good", 9)):
        put_slide(study / "slides" / f"{name}.tif", seed)
    assert dying_at("bad.tif", tmp_path, "run", study).returncode == 1
    assert (statuses(study)["bad"], statuses(study)["good"]) == ("failed", "ok")
    # That slide's deaths are on record, and must not make a refit that never began pass for done.
    ended = dying_at("study.toml", tmp_path, "refit", study)
    assert ended.returncode == 2
    assert "process died" in ended.stderr
    assert "Going on" not in ended.stderr


@pytest.mark.parametrize("file", ["models/sets.json", "results/format.json"])
def test_a_newer_format_is_refused_and_left_alone(file, study, capsys):
    (study / file).write_text('{"format": 99, "other": "layout"}')
    assert (renal("run", study), renal("refit", study, "--colour"), renal("prune", study)) == (
        2,
        2,
        2,
    )
    assert capsys.readouterr().err.count("Upgrade renal-assets") == 3
    assert "layout" in (study / file).read_text()


def test_tiles_can_be_kept_lossy_or_not_at_all(study):
    before, log = scores(study), EventLog(study)
    [(lossless,)] = rows(study, "SELECT avg(bytes_per_tile) FROM slides")
    for old, new, most in (("mpp = 1.0", "lossy", 0.6), ("'lossy'", "none", 0)):
        edit(study / "study.toml", old, f"'{new}'" if "'" in old else f"{old}\nkeep = '{new}'")
        for step in ("normalized_tiles", "tile_embeddings"):
            shutil.rmtree(study / "results" / "steps" / step)
        assert renal("refit", study) == 0
        assert rows(study, "SELECT avg(bytes_per_tile) FROM slides")[0][0] <= most * lossless
        assert scores(study) == before
    assert ("tile_words", "a") not in log.new_for_slides(computed_only=True)
