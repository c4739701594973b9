"""Kills, a full disk, lost shares and damaged results: nothing is lost, and nothing is wrong."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import dagster as dg
import psutil
import pytest

from renal_assets_tests.support import (
    REPOSITORY,
    EventLog,
    Watcher,
    edit,
    environment,
    instance_of,
    link_slide,
    published,
    put_slide,
    renal,
    rows,
    scores,
    statuses,
)

KILLER = """
import os, re, sys
def watch(event, given, seen=[]):
    if event == "os.rename":
        seen.append(os.fspath(given[1]))
        if re.search({point!r}, " ".join(seen[-2:])):
            print("killed at the point", file=open({mark!r}, "w"), flush=True)
            os.kill(os.getppid(), 9)
            os.kill(os.getpid(), 9)
sys.addaudithook(watch)
"""
# Each is matched against the targets of the last two renames, the second of which is not done yet.
POINTS = {
    "before a slide's result is published": "steps/toy_shades/[^/ ]+$",
    "once a model is saved, before it is chosen": "steps/toy_model/[^/ ]+ .*sets.json$",
    "in the midst of rescoring": "steps/toy_counts/.*ledgers/[^/ ]+$",
    "before the database is swapped": "renal.duckdb$",
    "once it is swapped, before that is noted": "renal.duckdb .",
}


def start(study, **more):
    """`renal run` in another process."""
    command = [sys.executable, "-m", "renal_assets", "run", study]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=environment(study) | more, **pipes)


def outgrown(study, tmp_path):
    """Add slides so that the models are fitted again. Gives the scores before, and after."""
    for seed in (3, 4, 5):
        link_slide(study, str(seed), seed)
    calm = shutil.copytree(study, tmp_path / "calm", symlinks=True)
    assert renal("run", calm) == 0
    return scores(study), scores(calm)


def test_kills_at_named_points(toy, tmp_path):
    (old, new), shown = outgrown(toy, tmp_path), []
    with Watcher(toy) as seen:
        for name, point in POINTS.items():
            before, mark = published(toy), tmp_path / name
            (tmp_path / "sitecustomize.py").write_text(KILLER.format(point=point, mark=str(mark)))
            with start(toy, PYTHONPATH=f"{tmp_path}{os.pathsep}{REPOSITORY}") as process:
                said = process.stderr.read()
            assert (process.returncode, mark.exists()) == (-signal.SIGKILL, True), (name, said)
            assert before.items() <= published(toy).items()
            shown.append(scores(toy))
        with instance_of(toy) as instance:
            [killed] = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))
            assert renal("run", toy) == 0
            assert instance.get_run_by_id(killed.run_id).is_failure
    assert shown == [old, old, old, old, new]
    assert seen == [old, new]
    assert list(toy.glob("results/drafts/*")) == []


@pytest.mark.skipif("RENAL_KILLS" not in os.environ, reason="takes minutes; set RENAL_KILLS")
def test_kills_at_random_moments(study, tmp_path):
    (old, new), chance, kills = outgrown(study, tmp_path), random.Random(0), 0
    while kills < int(os.environ["RENAL_KILLS"]):
        copy = shutil.copytree(study, tmp_path / f"after {kills} kills", symlinks=True)
        with Watcher(copy) as seen:
            while True:
                before = published(copy)
                with start(copy) as process:
                    try:
                        assert process.wait(chance.uniform(2, 16)) == 0
                        break
                    except subprocess.TimeoutExpired:
                        process.kill()
                        kills += 1
                assert before.items() <= published(copy).items()
        assert seen == [old, new]


def test_ctrl_c_stops_at_once_and_a_waiting_run_then_does_the_work(toy):
    put_slide(toy / "slides" / "d.tif", seed=9)
    (toy / "d.fault").write_text("hang")
    with start(toy) as first:
        while (toy / "d.fault").read_text():
            time.sleep(0.1)
        [worker] = psutil.Process(first.pid).children()
        with start(toy) as second:
            assert "Waiting for another run" in second.stderr.readline()
            first.send_signal(signal.SIGINT)
            assert "Traceback" not in first.stderr.read()
            assert (first.wait(), worker.is_running(), len(statuses(toy))) == (130, False, 3)
            second.stderr.read()
    assert (second.returncode, statuses(toy)["d"]) == (0, "ok")


def test_a_full_disk_stops_the_run_and_fails_no_slide(toy, capsys):
    before = scores(toy)
    put_slide(toy / "slides" / "d.tif", seed=9)
    (toy / "d.fault").write_text("ENOSPC")
    assert renal("run", toy) == 2
    assert "is full" in capsys.readouterr().err
    assert scores(toy) == before
    assert renal("run", toy) == 0


@pytest.mark.parametrize("layout", ["links", "subfolder"])
def test_a_share_that_is_not_mounted_changes_nothing(layout, toy, tmp_path, capsys):
    share = tmp_path / "share" if layout == "links" else toy / "slides" / "share"
    share.mkdir()
    for name in ("a.tif", "b.tif"):
        shutil.copy(toy / "slides" / name, share / name)
        (toy / "slides" / name).unlink()
        if layout == "links":
            (toy / "slides" / name).symlink_to(share / name)
    assert renal("run", toy) == 0
    before = scores(toy)
    for path in share.iterdir():
        path.unlink()
    assert renal("run", toy) == 2
    assert "Mount the share" in capsys.readouterr().err
    assert scores(toy) == before


def test_a_copy_with_read_only_slides_recomputes_nothing(toy, tmp_path):
    copy = shutil.copytree(toy, tmp_path / "copy", copy_function=shutil.copyfile)
    (copy / "slides").chmod(0o555)
    before = published(copy)
    assert renal("run", copy) == 0
    assert (published(copy), scores(copy)) == (before, scores(toy))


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
    assert renal("run", study) == 0
    rebuilt = sorted(asset for asset, _ in log.new_for_slides(computed_only=True))
    assert rebuilt == ["cortex", "normalized_tiles", "slide_scan", "tile_words"]
    assert scores(study) == before


def test_a_slide_that_kills_or_hangs_its_process_fails_alone(toy, capsys):
    edit(toy / "study.toml", "[ingest]", "[compute]\nhung_minutes = 0.02\n[ingest]")
    for name, seed in (("bad", 8), ("good", 9)):
        put_slide(toy / "slides" / f"{name}.tif", seed)
    (toy / "bad.fault").write_text("die hang die")
    assert renal("run", toy) == 1
    assert (statuses(toy)["bad"], statuses(toy)["good"]) == ("failed", "ok")
    assert "did nothing for 0.02 minutes" in capsys.readouterr().err

    before = scores(toy)
    (toy / "fit.fault").write_text("die")
    assert renal("refit", toy) == 2
    assert "process died" in capsys.readouterr().err
    assert scores(toy) == before


@pytest.mark.parametrize("file", ["models/sets.json", "results/format.json"])
def test_a_newer_format_is_refused_and_left_alone(file, toy, capsys):
    (toy / file).write_text('{"format": 99, "other": "layout"}')
    assert (renal("run", toy), renal("refit", toy, "--colour"), renal("prune", toy)) == (
        2,
        2,
        2,
    )
    assert capsys.readouterr().err.count("Upgrade renal-assets") == 3
    assert "layout" in (toy / file).read_text()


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
