"""Start the UI's runs from a process that has imported the libraries, which saves most of a run."""

import multiprocessing
import multiprocessing.forkserver
import os
import sys

from dagster._grpc.server import DagsterApiServer

from renal_assets.defs.workers import SLOW_IMPORTS

WARM = "RENAL_WARM"


def start_runs_warm() -> None:
    """In the daemon's code server. Forking is safe only on Linux, and before anything computes."""
    if os.environ.pop(WARM, None) and sys.platform == "linux":
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(
            ["renal_assets.definitions", "dagster._grpc.impl", "timm", *SLOW_IMPORTS]
        )
        multiprocessing.forkserver.ensure_running()
        setattr(DagsterApiServer, "_mp_ctx", property(lambda _: context, lambda *_: None))  # noqa: B010
