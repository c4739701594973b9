"""A real Dask scheduler and worker processes, on loopback."""

import os
import shutil
import threading
import time

import dagster as dg
import pytest
from distributed import Client, LocalCluster

from renal_assets_tests.support import edit, instance_of, put_slide, renal, scores


def kill_a_worker_mid_slide(study, client, killed):
    pids = client.run(os.getpid)
    while not list(study.glob("results/drafts/*/tiles.zarr/c")):
        time.sleep(0.02)
    busy = [address for address, tasks in client.processing().items() if tasks]
    os.kill(pids[busy[0]], 9)
    killed.set()


def test_a_cluster_gives_the_same_scores_though_a_worker_is_killed(study):
    before, killed = scores(study), threading.Event()
    for step in ("normalized_tiles", "tile_embeddings", "tile_words"):
        shutil.rmtree(study / "results" / "steps" / step)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        compute = f"[compute]\nscheduler = '{cluster.scheduler_address}'\nslides_in_flight = 1\n"
        edit(study / "study.toml", "[words]", f"{compute}[words]")
        threading.Thread(
            target=kill_a_worker_mid_slide, args=(study, client, killed), daemon=True
        ).start()
        assert renal("run", study) == 0
    assert killed.is_set()
    assert scores(study) == before


@pytest.mark.parametrize("setting", ["scheduler = 'tcp://127.0.0.1:1'", "slides_in_flight = 2"])
def test_several_slides_are_in_flight_at_once(setting, toy):
    """The toy method gives the scheduler no work. The first slide waits out two retries."""
    edit(toy / "study.toml", "[words]", f"[compute]\n{setting}\n[words]")
    for seed, name in enumerate("de"):
        put_slide(toy / "slides" / f"{name}.tif", 8 + seed)
    (toy / "d.fault").write_text("EIO EIO")
    assert renal("run", toy) == 0
    with instance_of(toy) as instance:
        runs = instance.get_run_records(dg.RunsFilter(job_name="process_slide"), limit=2)
    assert max(run.start_time for run in runs) < min(run.end_time for run in runs)
