"""The report under pseudonyms, with no date and none of the study's free text."""

import csv
import io
import re
import secrets
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from renal_assets.errors import StudyError
from renal_assets.methods.report.pages import published_of
from renal_assets.pipeline.catalog import steps_of
from renal_assets.pipeline.planner import settled_study
from renal_assets.report.build import write_report
from renal_assets.report.site import Site
from renal_assets.report.sources import Sources
from renal_assets.results.files import write_atomically
from renal_assets.results.history import History
from renal_assets.results.layout import EXCLUDED_FOR
from renal_assets.results.query import LOCAL_ONLY, rows_by_name
from renal_assets.results.snapshot import identifier, literal
from renal_assets.results.store import Store
from renal_assets.study.folder import Study

# By column, the kind of id in it, and the column within which it is unique.
_IDS = {
    "biopsy_id": ("biopsy", "patient_id"),
    "from_biopsy": ("biopsy", "patient_id"),
    "to_biopsy": ("biopsy", "patient_id"),
    "glomerulus_id": ("glomerulus", "slide_id"),
    "patient_id": ("patient", None),
    "slide_id": ("slide", None),
    "rater": ("rater", None),
    "reviewed_by": ("rater", None),
}
_SCRUBBING = (
    "UPDATE slides SET path = NULL, scanner = NULL, exclusion = NULL, review_version = NULL, "
    "error = if(error IS NULL, NULL, 'The cause is in the study.')",
    "DELETE FROM clinical_notes",
    "UPDATE cohort SET reason = 'The slide is excluded.' WHERE contains(reason, "
    f"{literal(EXCLUDED_FOR)})",
    r"UPDATE associations SET declared = regexp_replace(declared, ' \(.*\)$', '')",
    "UPDATE rater_agreement SET raters = array_to_string(list_sort((SELECT list(pseudonym) FROM "
    "key "
    "WHERE kind = 'rater' AND contains(', ' || raters || ', ', ', ' || id || ', '))), ', ')",
)
_TEXT = (".html", ".js", ".csv", ".svg", ".json", ".geojson")
_Key = dict[tuple[str, str, str], str]
"""By kind, owner and id, the pseudonym."""


def share_report(study: Study, folder: Path) -> list[str]:
    """Gives a warning for each id that is still found, as one that is an ordinary word would be."""
    if folder.exists() and any(folder.iterdir()):
        raise StudyError(f"{folder} is not empty. Give the shared report a new folder.")
    store = Store(study.root)
    with store.lock("run"), store.lock("cohort"), store.draft() as draft:
        published = published_of(steps_of(study), settled_study(study))
        with duckdb.connect(
            shutil.copyfile(store.database, draft / "copy.duckdb"), config=LOCAL_ONLY
        ) as copy:
            key = _pseudonymize(copy, History(study.root).root / "pseudonyms.csv")
            real = {
                name: id_
                for (kind, _, id_), name in key.items()
                if kind == "slide" and id_ in published.slides
            }
            hidden = replace(
                published,
                slides={name: published.slides[id_] for name, id_ in real.items()},
                tile=lambda name, index: published.tile(real[name], index),
                view=lambda name: published.view(real[name]),
            )
            site = Site(store, draft / "report")
            write_report(site, Sources(study, copy, hidden, is_shared=True), [])
        shutil.copytree(site.root, folder, dirs_exist_ok=True)
    return list(_still_found(folder, key))


def _pseudonymize(copy: duckdb.DuckDBPyConnection, key_file: Path) -> _Key:
    columns = rows_by_name(
        copy,
        "SELECT table_name, column_name, data_type FROM duckdb_columns() SEMI JOIN "
        "duckdb_tables() USING (table_oid)",
    )
    present = {(row["table_name"], row["column_name"]) for row in columns}
    ids = [(table, name) for name in _IDS for table, own in sorted(present) if own == name]
    found: set[Any] = set()
    for table, name in ids:
        found |= {
            (_IDS[name][0], *row)
            for row in copy.execute(
                f"SELECT DISTINCT {_owner(name)}, {name} FROM {table} WHERE {name} IS NOT NULL"
            ).fetchall()
        }
    key = _extended(key_file, found)
    parts = [
        list(part) for part in zip(*((*ids_, name) for ids_, name in key.items()), strict=True)
    ]
    copy.execute(
        "CREATE TEMP TABLE key AS SELECT unnest(?) kind, unnest(?) AS within, unnest(?) id, "
        "unnest(?) pseudonym",
        parts,
    )
    for statement in _SCRUBBING:
        copy.execute(statement)
    for table, name in ids:
        same = (
            f"kind = '{_IDS[name][0]}' AND key.within = {_owner(name)} AND key.id = {table}.{name}"
        )
        copy.execute(f"UPDATE {table} SET {name} = key.pseudonym FROM key WHERE key.{same}")
    for row in (row for row in columns if row["data_type"] in ("DATE", "TIMESTAMP")):
        copy.execute(f"UPDATE {row['table_name']} SET {identifier(row['column_name'])} = NULL")
    for table in sorted({table for table, _ in ids}):  # the order of the rows is that of the ids
        order = ", ".join(
            n for n in ("patient_id", "biopsy_id", "slide_id") if (table, n) in present
        )
        copy.execute(
            f"CREATE OR REPLACE TEMP TABLE sorted AS FROM {table} ORDER BY {order}, rowid; "
            f"DELETE FROM {table}; INSERT INTO {table} FROM sorted"
        )
    copy.execute("DROP TABLE key; DROP TABLE sorted")
    return {own: key[own] for own in found}


def _owner(column: str) -> str:
    return f"coalesce({_IDS[column][1]}, '')" if _IDS[column][1] else "''"


def _extended(path: Path, ids: set[tuple[str, str, str]]) -> _Key:
    """The study's key, with the new ids. They are not seeded, since the seed is published."""
    key: _Key = {}
    if path.exists():
        with path.open(encoding="utf-8", newline="") as stream:
            key = {
                (r["kind"], r["within"], r["id"]): r["pseudonym"] for r in csv.DictReader(stream)
            }
    new, counts = sorted(ids - key.keys()), Counter(kind for kind, *_ in key)
    secrets.SystemRandom().shuffle(new)
    for own in new:
        counts[own[0]] += 1
        key[own] = f"{own[0].capitalize()} #{counts[own[0]]:03}"
    rows = [("kind", "within", "id", "pseudonym"), *((*own, name) for own, name in key.items())]
    csv.writer(text := io.StringIO()).writerows(rows)
    write_atomically(path, text.getvalue().encode(), durable=True)
    return key


def _still_found(folder: Path, key: _Key) -> Iterator[str]:
    """Short ids and short numbers would be found anywhere."""
    ids = {
        id_
        for kind, _, id_ in key
        if kind != "glomerulus" and len(id_) > (5 if id_.isdecimal() else 2)
    }
    parts, seen = {id_: re.findall(r"\w+", id_) for id_ in ids}, set[str]()
    by_part = defaultdict(list)
    for id_, own in parts.items():
        by_part[max(own, key=len, default="")].append(id_)
    for path in sorted(folder.rglob("*")):
        if path.suffix in _TEXT and path.parent.name != "static" and ".download" not in path.name:
            words = set(re.findall(r"(?<![\w.])\w+", text := path.read_text(encoding="utf-8")))
            for id_ in (own for word in sorted(words & by_part.keys()) for own in by_part[word]):
                if id_ not in seen and words.issuperset(parts[id_]) and id_ in text:
                    seen.add(id_)
                    where = path.relative_to(folder).as_posix()
                    yield f'The text "{id_}", which is also an id, is in {where}. Look at it.'
