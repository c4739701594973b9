"""What other machines would do, by errors that are injected here."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from renal_assets.networks import devices
from renal_assets.networks.deeplab import DeepLab
from renal_assets.networks.pixel_training import train
from renal_assets.results.files import write_atomically
from renal_assets.results.snapshot import new_snapshot
from renal_assets.results.store import Store
from renal_assets_tests.support import environment, rows


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")
def test_a_gpu_that_torch_cannot_use_is_passed_over_with_the_cause(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert devices.choose_device().type != "cuda"
    assert "since this torch cannot use cuda:0 (" in devices.describe("auto")
    with pytest.raises(ValueError, match="cannot use cuda:0"):
        devices.choose_device("cuda")


def test_each_slide_records_its_device_and_precision(fitted_study):
    [(where,)] = rows(fitted_study, "SELECT DISTINCT computed_on FROM slides")
    assert devices.describe("auto") in where


def test_threads_take_turns_on_mps():
    inside, most = [], []

    def compute():
        with devices.turn_on(torch.device("mps")):
            inside.append(1)
            time.sleep(0.02)
            most.append(len(inside))
            inside.pop()

    threads = [threading.Thread(target=compute) for _ in range(3)]
    for method in ("start", "join"):
        for thread in threads:
            getattr(thread, method)()
    assert most == [1, 1, 1]


def test_a_training_from_a_cpu_goes_on_with_a_gpus_gradient_scaler(tmp_path, monkeypatch):
    asked, scaler = [], torch.GradScaler

    def batch(step):
        asked.append(step)
        return np.zeros((2, 32, 32, 3), np.uint8), np.ones((2, 32, 32, 1), np.uint8)

    train(DeepLab((2,)).on(torch.device("cpu")), batch, 1, tmp_path / "state")
    monkeypatch.setattr(torch, "GradScaler", lambda device, enabled: scaler(device, enabled=True))
    train(DeepLab((2,)).on(torch.device("cpu")), batch, 2, tmp_path / "state")
    assert asked == [0, 1]


def test_a_read_only_file_is_replaced_under_the_rule_of_windows(tmp_path, monkeypatch):
    def replace(draft, target):
        if target.exists() and not target.stat().st_mode & 0o200:
            raise PermissionError
        os.replace(draft, target)

    monkeypatch.setattr(Path, "replace", replace)
    for number in (1, 2):
        write_atomically(tmp_path / "export", b"%d" % number, read_only=True)
        with new_snapshot(Store(tmp_path)) as snapshot:
            snapshot.connection.execute(f"CREATE TABLE t AS SELECT {number}")
    assert ((tmp_path / "export").read_text(), rows(tmp_path, "FROM t")) == ("2", [(2,)])


def test_a_cp1252_stream_loses_no_letter(fitted_toy):
    command = [sys.executable, "-m", "renal_assets", "sql", fitted_toy, "SELECT '≥ 腎'"]
    settings = environment(fitted_toy) | {"PYTHONIOENCODING": "cp1252"}
    assert "≥ 腎" in subprocess.check_output(command, env=settings).decode()
