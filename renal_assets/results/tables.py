"""Table declarations, and their Parquet files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

if TYPE_CHECKING:
    import pyarrow as pa

SqlType = Literal["VARCHAR", "INTEGER", "DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP"]
Column = tuple[SqlType, str]
"""A column's type and comment."""

_COMMENT = b"comment"


@dataclass(frozen=True)
class Table:
    """A table of the snapshot. Its Parquet files carry the comments too."""

    name: str
    comment: str
    columns: Mapping[str, Column]

    def extended(self, columns: Mapping[str, Column]) -> Self:
        return replace(self, columns={**self.columns, **columns})

    def schema(self) -> "pa.Schema":
        import pyarrow as pa

        types = {
            "VARCHAR": pa.string(),
            "INTEGER": pa.int32(),
            "DOUBLE": pa.float64(),
            "BOOLEAN": pa.bool_(),
            "DATE": pa.date32(),
            "TIMESTAMP": pa.timestamp("us"),
        }
        return pa.schema(
            pa.field(name, types[kind], metadata={_COMMENT: comment})
            for name, (kind, comment) in self.columns.items()
        )

    def of_columns(self, columns: Mapping[str, Any]) -> "pa.Table":
        """From a sequence or array for each column. NaN becomes NULL."""
        import pyarrow as pa

        arrays = [pa.array(columns[name], from_pandas=True) for name in self.columns]
        return pa.table(arrays, names=list(self.columns)).cast(self.schema())

    def of_rows(self, rows: Sequence[Mapping[str, Any]]) -> "pa.Table":
        """From a mapping for each row. What a row leaves out is NULL."""
        if unknown := {name for row in rows for name in row} - set(self.columns):
            raise KeyError(f"{self.name} has no columns {sorted(unknown)}")
        return self.of_columns({name: [row.get(name) for row in rows] for name in self.columns})

    def write(self, folder: Path, columns: Mapping[str, Any]) -> None:
        self.save(folder, self.of_columns(columns))

    def write_rows(self, folder: Path, rows: Sequence[Mapping[str, Any]]) -> None:
        self.save(folder, self.of_rows(rows))

    def save(self, folder: Path, table: "pa.Table") -> None:
        import pyarrow.parquet as pq

        with self._path(folder).open("wb") as stream:
            pq.write_table(table, stream)

    def read(self, folder: Path) -> "pa.Table":
        """A column that was declared after the file was written is NULL."""
        import pyarrow.parquet as pq

        with self._path(folder).open("rb") as stream:
            stored = pq.ParquetFile(stream).read(use_threads=False)
        is_whole = set(self.columns) <= set(stored.column_names)
        return stored if is_whole else self.of_rows(stored.to_pylist())

    def _path(self, folder: Path) -> Path:
        return folder / f"{self.name}.parquet"


def comments_of(schema: "pa.Schema") -> dict[str, str]:
    return {column.name: column.metadata[_COMMENT].decode() for column in schema}
