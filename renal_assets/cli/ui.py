"""`renal ui`."""

import os
import signal
import socket
import sys

from renal_assets.cli.terminal import say
from renal_assets.defs.build import build_definitions
from renal_assets.defs.instance import home_for_dagster, open_instance
from renal_assets.errors import StudyError
from renal_assets.results.store import Store
from renal_assets.study.folder import Study

_HOST = "127.0.0.1"


def serve(study: Study, port: int) -> None:
    """Become `dagster dev` on the study's instance, so that signals reach it directly."""
    build_definitions(study)  # says what is wrong with the settings before anything starts
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise StudyError(f"Port {port} is not free. Choose another with --port.") from error
    store = Store(study.root)
    open_instance(store).dispose()
    say(f"Dagster will be at http://{_HOST}:{port}. Ctrl-C stops it.", "bold")
    sys.stdout.flush()
    os.chdir(store.dagster_home)
    command = [
        "-m",
        "dagster",
        "dev",
        "-m",
        "renal_assets.definitions",
        "-h",
        _HOST,
        "-p",
        str(port),
    ]
    settings = {
        "RENAL_STUDY": str(study.root),
        "DAGSTER_HOME": str(home_for_dagster(store)),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
    # A background job inherits deafness to Ctrl-C, and Dagster would then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, [sys.executable, *command], os.environ | settings)
