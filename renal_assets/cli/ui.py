"""`renal ui`."""

from collections.abc import Sequence
from pathlib import Path

from renal_assets.cli.terminal import say
from renal_assets.defs.server import serve
from renal_assets.study.folder import Study


def serve_ui(root: Path, port: int, hosts: Sequence[str]) -> None:
    serve(Study.open(root), port, hosts, lambda message: say(message, "bold"))
