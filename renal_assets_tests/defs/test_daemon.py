"""Kills of `renal ui` with its daemon and runs."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from renal_assets.results.store import Store
from renal_assets_tests.support import (
    Watcher,
    edit,
    environment,
    published,
    put_slide,
    renal,
    scores,
    ui_command,
    wait_for,
)


@pytest.mark.skipif("RENAL_KILLS" not in os.environ, reason="takes minutes; set RENAL_KILLS")
def test_kills_of_the_daemon_and_a_run_beside_it(study, tmp_path):
    edit(study / "study.toml", "[ingest]", "[ingest]\ncron = '0 0 1 1 *'")
    for seed in (3, 4, 5):
        put_slide(tmp_path / f"{seed}.tif", seed)
        (study / "slides" / f"{seed}.tif").symlink_to(tmp_path / f"{seed}.tif")
    (study / "results" / "inventory.json").unlink()
    calm, old = shutil.copytree(study, tmp_path / "calm", symlinks=True), scores(study)
    assert renal("run", calm) == 0
    chance, log, kills = random.Random(0), tmp_path / "ui.log", 0

    def start_ui(copy):
        with log.open("a") as output:
            command = ui_command(copy)[0]
            return subprocess.Popen(
                command, stdout=output, stderr=output, env=environment(copy), start_new_session=True
            )

    def wait_for_work(copy):
        idle = Store(copy).generation()
        wait_for(lambda: Store(copy).generation() != idle or scores(copy) != old, log, 600)

    def another_round(name):
        return shutil.copytree(study, tmp_path / name, symlinks=True)

    while kills < int(os.environ["RENAL_KILLS"]):
        copy = another_round(f"after {kills} kills")
        with Watcher(copy) as seen:
            while scores(copy) == old:
                before = published(copy)
                with start_ui(copy) as ui:
                    try:
                        wait_for_work(copy)
                        time.sleep(chance.uniform(0, 15))
                    finally:
                        os.killpg(ui.pid, signal.SIGKILL)
                kills += 1
                assert before.items() <= published(copy).items()
        assert seen == [old, scores(calm)]
    with start_ui(copy := another_round("beside")) as ui:
        try:
            wait_for_work(copy)
            assert renal("run", copy) == 0
        finally:
            ui.terminate()
    assert scores(copy) == scores(calm)
