"""`renal sql`."""

import csv
import decimal
import json
import math
import sys

from renal_assets.api import OpenStudy
from renal_assets.cli.terminal import show_table
from renal_assets.errors import StudyError
from renal_assets.study.sheets import inert


def print_query(study: OpenStudy, sql: str, output: str) -> None:
    columns, rows = study.rows(sql)
    if output == "table":
        show_table(columns, rows)
    elif output == "csv":
        csv.writer(sys.stdout, lineterminator="\n").writerows(
            [inert(cell) if isinstance(cell, str) else cell for cell in row]
            for row in [columns, *rows]
        )
    else:
        if len(set(columns)) < len(columns):
            raise StudyError(
                "Two columns have one name, which JSON cannot hold. Rename one with AS."
            )
        records = [dict(zip(columns, map(_jsonable, row), strict=True)) for row in rows]
        sys.stdout.write(json.dumps(records, default=str, ensure_ascii=False) + "\n")


def _jsonable(value: object) -> object:
    if isinstance(value, float | decimal.Decimal):
        return float(value) if math.isfinite(value) else None
    return list(map(_jsonable, value)) if isinstance(value, list) else value
