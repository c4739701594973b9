"""Query the snapshot."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from renal_assets.errors import StudyError

LOCAL_ONLY: dict[str, Any] = {"autoinstall_known_extensions": False}


@contextmanager
def connected(study_root: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    database = study_root / "results" / "renal.duckdb"
    if not database.exists():
        raise StudyError(f"{study_root} has no tables yet. Make them with `renal run`.")
    try:
        with duckdb.connect(database, read_only=True, config=LOCAL_ONLY) as connection:
            yield connection
    except duckdb.Error as error:
        raise StudyError(str(error)) from error


def query(study_root: Path, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The column names and rows that `sql` gives."""
    with connected(study_root) as connection:
        result = connection.sql(sql)
        return ([], []) if result is None else (result.columns, result.fetchall())


def records(study_root: Path, sql: str, *parameters: object) -> list[dict[str, Any]]:
    with connected(study_root) as connection:
        return rows_by_name(connection, sql, *parameters)


def rows_by_name(
    connection: duckdb.DuckDBPyConnection, sql: str, *parameters: object
) -> list[dict[str, Any]]:
    result = connection.execute(sql, parameters)
    columns = [column[0] for column in result.description]
    return [dict(zip(columns, row, strict=True)) for row in result.fetchall()]
