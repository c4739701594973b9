"""The tissue in other patients that is most like a tile, fast enough for a click."""

import functools
from pathlib import Path
from typing import Any

from renal_assets.pipeline.embedded import Embedded, tile_at
from renal_assets.report.biopsy_pages import slide_key
from renal_assets.report.sources import biopsy_href, biopsy_label
from renal_assets.results.query import records
from renal_assets.study.folder import Study

_SHOWN, _PER_PATIENT, _MAX_TILES = 12, 4, 300_000


def similar_tiles(study: Study, slide_id: str, x: float, y: float) -> list[dict[str, Any]]:
    """The tile itself, then the others. A few of each patient, so that one cannot fill the row."""
    tile = tile_at(study, slide_id, x, y)
    sql = (
        "SELECT sum(n_tiles) n, bit_xor(hash(slide_id, patient_id, embedding_store, n_tiles)) h "
        "FROM slides"
    )
    [slides] = records(study.root, sql)
    pool = _pool(
        study.root,
        study.catalog,
        tile.rows["model_id"][0],
        -(-slides["n"] // _MAX_TILES),
        slides["h"],
    )
    nearest = pool.nearest(tile, 50 * _SHOWN).groupby("patient_id", dropna=False).head(_PER_PATIENT)
    rows = [*tile.rows.to_dict("records"), *nearest[:_SHOWN].to_dict("records")]
    for row in rows:
        row["patient_id"] = row["patient_id"] if isinstance(row["patient_id"], str) else None
    return [
        {"x": row["x"] + row["size"] / 2, "y": row["y"] + row["height"] / 2, "size": row["size"]}
        | {
            "slide": slide_key(row["slide_id"]),
            "page": biopsy_href(row),
            "label": biopsy_label(row),
            "word": row["word"],
        }
        for row in rows
    ]


@functools.lru_cache(maxsize=2)
def _pool(root: Path, catalog: tuple[str, ...], model_id: str, step: int, _slides: int) -> Embedded:
    """A large study is searched in every `step`th tile."""
    return Embedded.of(
        Study.open(root, catalog), "tiles", "t.model_id = ? AND tile_index % ? = 0", model_id, step
    )
