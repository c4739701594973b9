"""Dagster's webserver in this process, and its daemon in a child."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import metadata
from typing import Any

from dagster._core.workspace import context
from dagster._daemon import controller, sensor
from dagster_webserver import cli
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from renal_assets.defs.build import build_definitions
from renal_assets.defs.guard import SameOriginOnly
from renal_assets.defs.instance import UI_STARTED, home_for_dagster, open_instance
from renal_assets.defs.staleness import PlannedStaleness
from renal_assets.defs.warm_start import WARM
from renal_assets.defs.watchdog import Watchdog
from renal_assets.errors import StudyError
from renal_assets.results.files import is_locked
from renal_assets.results.store import Store
from renal_assets.review.routes import routes
from renal_assets.study.folder import Study

_HOST, _CODE = "127.0.0.1", ["-m", "renal_assets.definitions", "--code-server-log-level", "error"]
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
    say(f"Dagster will be at http://{_HOST}:{port}, and the report at /report/. Ctrl-C stops it.")
    os.chdir(store.dagster_home)
    os.environ["RENAL_STUDY"], os.environ["DAGSTER_DISABLE_TELEMETRY"] = str(study.root), "1"
    # A background job inherits deafness to Ctrl-C, and Dagster would then ignore SIGTERM too.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    stopping = threading.Event()
    keeper = threading.Thread(target=_keep_daemon, args=(study, stopping, say))
    with lock, home_for_dagster(store) as home:
        os.environ["DAGSTER_HOME"], os.environ[UI_STARTED] = str(home), str(time.time())
        keeper.start()
        try:
            _serve_pages(study, port, hosts)
        finally:
            stopping.set()
            keeper.join()


class _Report(StaticFiles):
    def file_response(self, *given: Any, **named: Any) -> Response:
        response = super().file_response(*given, **named)
        response.headers["Cache-Control"] = "private, no-cache"  # its pages change in place
        return response


def _serve_pages(study: Study, port: int, hosts: Sequence[str]) -> None:
    """Dagster has no hooks for these. Tests ask the real server, so a rename cannot hide."""
    create = vars(cli)["create_app_from_workspace_process_context"]

    def create_guarded(*given: Any, **named: Any) -> SameOriginOnly:
        (app := create(*given, **named)).router.routes[:0] = [
            Route("/report", RedirectResponse("/report/")),
            Mount("/report/api", routes=routes(study)),
            Mount("/report", _Report(directory=report, html=True)),
        ]
        return SameOriginOnly(app, hosts)

    (report := Store(study.root).root / "report").mkdir(exist_ok=True)
    vars(cli)[create.__name__] = create_guarded
    vars(context)["CachingStaleStatusResolver"] = PlannedStaleness
    cli.cli([*_CODE, "-h", _HOST, "-p", str(port), "--dagster-log-level", "warning"])


def _keep_daemon(study: Study, stopping: threading.Event, say: Callable[[str], object]) -> None:
    watchdog = Watchdog(study)
    while not stopping.is_set():
        daemon, defined = (
            multiprocessing.get_context("spawn").Process(target=_daemon),
            _defining(study),
        )
        daemon.start()
        while daemon.is_alive():
            for message in watchdog.end_hung_runs():
                say(message)
            if stopping.wait(1) or _defining(study) not in (defined, None):
                daemon.terminate()
                daemon.join()
        if _defining(study) == defined and not stopping.wait(_RESTART_SECONDS):
            say("Dagster's daemon has stopped. Starting it again.")


def _defining(study: Study) -> object:
    """The settings that Dagster's definitions are made from, if they can be read."""
    with suppress(StudyError, OSError):
        settings = study.reopened().settings
        return settings.ingest.cron, bool(settings.compute.scheduler)
    return None


def _daemon() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(_GRACE_SECONDS)
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    vars(controller)["DEFAULT_DAEMON_INTERVAL_SECONDS"] = 3  # or a backfill waits 30 at each end
    vars(controller)["RELOAD_WORKSPACE_INTERVAL"] = 600  # each reload imports everything anew
    vars(sensor)["MIN_INTERVAL_LOOP_TIME"] = 1
    os.environ[WARM] = "1"
    [program] = metadata.entry_points(group="console_scripts", name="dagster-daemon")
    sys.argv = [program.name, "run", *_CODE, "--log-level", "warning"]
    program.load()()
