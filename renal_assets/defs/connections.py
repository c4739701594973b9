"""Keep Dagster's SQLite connections for the length of a run.

Left alone, it makes an engine, compiles its SQL and folds in the write-ahead log for every event,
which takes longer than scoring a small slide.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import sqlalchemy
from alembic.script import ScriptDirectory
from dagster._core.storage.event_log.sqlite import sqlite_event_log
from dagster._core.storage.runs.sqlite import sqlite_run_storage

_load_migrations, _migrations = ScriptDirectory.from_config, dict[object, ScriptDirectory]()


def _loaded_migrations(config: Any) -> ScriptDirectory:
    """Each run's log is a new database, for which they would all be loaded twice."""
    if config.config_file_name not in _migrations:
        _migrations[config.config_file_name] = _load_migrations(config)
    return _migrations[config.config_file_name]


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

    def create_engine(url: str, **_options: object) -> sqlalchemy.Engine:
        return used.setdefault(url, _engine(url))

    with (
        patch.object(sqlite_event_log, "create_engine", create_engine),
        patch.object(sqlite_run_storage, "create_engine", create_engine),
        patch.object(ScriptDirectory, "from_config", _loaded_migrations),
    ):
        try:
            yield
        finally:
            for engine in used.values():
                sqlalchemy.Engine.dispose(engine)
