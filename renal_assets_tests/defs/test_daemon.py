"""`renal ui`, with Dagster's real daemon and webserver."""

import socket
import subprocess
import sys
import threading
import time
import urllib.request

import dagster as dg

from renal_assets_tests.support import (
    SLIDE_ASSETS,
    EventLog,
    edit,
    for_slides,
    instance_of,
    put_slide,
    scores,
    statuses,
)


def wait_for(condition, log, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, log.read_text()[-5000:]
        time.sleep(1)


def test_a_dropped_file_is_scored_once_it_has_arrived(study, tmp_path):
    edit(study / "study.toml", "settle_seconds = 0", "settle_seconds = 2")
    before, events, log = scores(study), EventLog(study), tmp_path / "ui.log"
    put_slide(tmp_path / "d.tif", seed=9)
    data, arrived = (tmp_path / "d.tif").read_bytes(), threading.Event()

    def copy_slowly():
        with (study / "slides" / "d.tif").open("wb", buffering=0) as stream:
            while not arrived.wait(0.1):
                stream.write(data[stream.tell() : stream.tell() + 10])
            stream.write(data[stream.tell() :])

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "renal_assets", "ui", study, "--port", str(port)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as ui:
        try:
            threading.Thread(target=copy_slowly).start()
            wait_for(lambda: "d" in statuses(study), log)
            assert statuses(study)["d"] == "pending"
            assert events.new_for_slides() == set()
            arrived.set()
            wait_for(lambda: statuses(study)["d"] != "pending", log)
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/server_info") as page:
                assert b"dagster_webserver_version" in page.read()
        finally:
            arrived.set()
            ui.terminate()
    assert statuses(study)["d"] == "ok"
    new = events.new()
    assert {event for event in new if event[1]} == for_slides(SLIDE_ASSETS, "d")
    assert not {"stain_reference", "visual_dictionary"} & {asset for asset, _ in new}
    assert scores(study)[: len(before)] == before
    with instance_of(study) as instance:
        assert instance.get_runs_count(dg.RunsFilter(tags={"dagster/partition": "d"})) == 1
