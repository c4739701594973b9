"""Keep Dagster's SQLite connections for the length of a run.

Left alone, it makes an engine, compiles its SQL and folds in the write-ahead log for every event,
which takes longer than scoring a small slide.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage

_STORAGES = (sqlite_event_log, sqlite_run_storage)


@functools.lru_cache(maxsize=8)
def _engine(url: str) -> sqlalchemy.Engine:
    def connected(connection: Any, _record: object) -> None:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")

    engine = sqlalchemy.create_engine(url, connect_args={"timeout": 30})
    sqlalchemy.event.listen(engine, "connect", connected)
    vars(engine)["dispose"] = lambda: None
    return engine


@contextmanager
def keeping_connections() -> Iterator[None]:
    used: dict[str, sqlalchemy.Engine] = {}
    for module in _STORAGES:
        vars(module)["create_engine"] = lambda url, **_: used.setdefault(url, _engine(url))
    try:
        yield
    finally:
        for module in _STORAGES:
            vars(module)["create_engine"] = sqlalchemy.create_engine
        for engine in used.values():
            sqlalchemy.Engine.dispose(engine)
