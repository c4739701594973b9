"""Dagster's webserver in this process, and its daemon in a child."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

from renal_assets.defs.build import build_definitions
from renal_assets.defs.guard import SameOriginOnly
from renal_assets.defs.instance import UI_STARTED, home_for_dagster, open_instance
from renal_assets.errors import StudyError
from renal_assets.results.files import is_locked
from renal_assets.results.store import Store
from renal_assets.study.folder import Study

_HOST, _CODE = "127.0.0.1", ["-m", "renal_assets.definitions"]
_RESTART_SECONDS, _GRACE_SECONDS = 5, 30


def serve(study: Study, port: int, hosts: Sequence[str], say: Callable[[str], object]) -> None:
    build_definitions(study)  # says what is wrong with the settings before anything starts
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise StudyError(f"Port {port} is not free. Choose another with --port.") from error
    store = Store(study.root)
    if is_locked(lock := store.lock("ui")):
        raise StudyError("`renal ui` is running on this study already.")
    open_instance(store).dispose()
    say(f"Dagster will be at http://{_HOST}:{port}. Ctrl-C stops it.")
    os.chdir(store.dagster_home)
    os.environ["RENAL_STUDY"], os.environ["DAGSTER_DISABLE_TELEMETRY"] = str(study.root), "1"
    # A background job inherits deafness to Ctrl-C, and Dagster would then ignore SIGTERM too.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    stopping = threading.Event()
    keeper = threading.Thread(target=_keep_daemon, args=(stopping, say))
    with lock, home_for_dagster(store) as home:
        os.environ["DAGSTER_HOME"], os.environ[UI_STARTED] = str(home), str(time.time())
        keeper.start()
        try:
            _serve_pages(port, hosts)
        finally:
            stopping.set()
            keeper.join()


def _serve_pages(port: int, hosts: Sequence[str]) -> None:
    from dagster_webserver import cli

    # Dagster has no hook for middleware. A test asks the real server, so a rename cannot hide.
    unguarded: Any = vars(cli)["create_app_from_workspace_process_context"]
    vars(cli)[unguarded.__name__] = lambda *a, **k: SameOriginOnly(unguarded(*a, **k), hosts)
    cli.cli([*_CODE, "-h", _HOST, "-p", str(port)])


def _keep_daemon(stopping: threading.Event, say: Callable[[str], object]) -> None:
    while not stopping.is_set():
        daemon = multiprocessing.get_context("spawn").Process(target=_daemon)
        daemon.start()
        while daemon.is_alive():
            if stopping.wait(1):
                daemon.terminate()
                daemon.join()
        if not stopping.wait(_RESTART_SECONDS):
            say("Dagster's daemon has stopped. Starting it again.")


def _daemon() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(_GRACE_SECONDS)
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    [program] = metadata.entry_points(group="console_scripts", name="dagster-daemon")
    sys.argv = [program.name, "run", *_CODE]
    program.load()()
