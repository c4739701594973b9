"""Build results/renal.duckdb anew, and swap it in whole."""

import itertools
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from renal_assets.results.files import replace_file
from renal_assets.results.query import LOCAL_ONLY
from renal_assets.results.store import Store
from renal_assets.results.tables import Column, Table, comments_of

_PARTS_PER_INSERT = 8


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Snapshot:
    """A database that is being built."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self.connection = connection

    def add_table(self, table: Table, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
        parts = iter(parts)
        self.connection.from_arrow(next(parts, schema.empty_table())).create(table.name)
        while batch := list(itertools.islice(parts, _PARTS_PER_INSERT)):
            self.connection.from_arrow(pa.concat_tables(batch)).insert_into(table.name)
        self._comment("TABLE", table.name, table.comment, comments_of(schema))

    def add_column(self, table: str, name: str, column: Column) -> None:
        target = f"{identifier(table)}.{identifier(name)}"
        self.connection.execute(
            f"ALTER TABLE {identifier(table)} ADD {identifier(name)} {column[0]}"
        )
        self.connection.execute(f"COMMENT ON COLUMN {target} IS {literal(column[1])}")

    def add_view(self, name: str, query: str, comment: str, columns: Mapping[str, str]) -> None:
        self.connection.execute(f"CREATE VIEW {identifier(name)} AS {query}")
        self._comment("VIEW", name, comment, columns)

    def _comment(self, kind: str, name: str, comment: str, columns: Mapping[str, str]) -> None:
        texts = {f"COLUMN {identifier(name)}.{identifier(c)}": text for c, text in columns.items()}
        texts[f"{kind} {identifier(name)}"] = comment
        self.connection.execute(
            ";".join(f"COMMENT ON {k} IS {literal(v)}" for k, v in texts.items())
        )


@contextmanager
def new_snapshot(store: Store) -> Iterator[Snapshot]:
    """Readers keep the old file until they reconnect, and never block the swap."""
    with store.draft() as folder:
        path = folder / store.database.name
        with duckdb.connect(config=LOCAL_ONLY) as connection:
            # The storage version that R's and DBeaver's 1.x clients can open.
            connection.execute(f"ATTACH {literal(str(path))} AS renal (STORAGE_VERSION 'v1.0.0')")
            connection.execute("USE renal; BEGIN")
            yield Snapshot(connection)
            connection.execute("COMMIT; CHECKPOINT")
        _swap(path, store.database)


def _swap(draft: Path, database: Path) -> None:
    # Tables that an analyst wrote here would be lost at the next swap.
    draft.chmod(stat.S_IRUSR | stat.S_IRGRP | stat.S_IROTH)
    database.with_name(f"{database.name}.wal").unlink(missing_ok=True)
    replace_file(draft, database)
