"""The tables as CSV, and each slide's results for QuPath."""

import functools
from pathlib import Path

import shapely

from renal_assets.features import numbered
from renal_assets.imaging.classes import SCLEROSED
from renal_assets.imaging.pictures import word_colour
from renal_assets.report.site import Site, with_download
from renal_assets.report.sources import Row, Sources, grouped
from renal_assets.results.snapshot import identifier, literal
from renal_assets.study.annotations.geojson import qupath_feature, qupath_tile, write_geojson
from renal_assets.study.sheets import FORMULA


def export_tables(site: Site, sources: Sources) -> list[Row]:
    """Gives each table's name and comment."""
    tables = sources.rows(
        "SELECT table_name AS name, comment FROM duckdb_tables() UNION ALL "
        "SELECT view_name, comment FROM duckdb_views() WHERE NOT internal ORDER BY 1"
    )
    snapshot = (sources.study.root / "results" / "renal.duckdb").stat().st_mtime_ns
    for table in tables:
        site.keep(
            f"tables/{table['name']}.csv",
            snapshot,
            functools.partial(_write_csv, sources, table["name"]),
        )
    return tables


def _write_csv(sources: Sources, table: str, path: Path) -> None:
    columns = sources.rows(f"DESCRIBE SELECT * FROM {identifier(table)}")
    if table == "clinical":  # names, record numbers, notes and dates stay in the study
        unanalysed = sources.rows("SELECT variable FROM variables WHERE kind IN ('date', 'text')")
        columns = [own for own in columns if {"variable": own["column_name"]} not in unanalysed]
    cells = [
        f"if(regexp_matches({name}, {literal(FORMULA)}), '''' || {name}, {name})"
        if column["column_type"] == "VARCHAR"
        else name
        for column in columns
        for name in [identifier(column["column_name"])]
    ]
    # Excel needs the mark to see UTF-8.
    header = "\ufeff" + ",".join(column["column_name"] for column in columns) + "\n"
    sources.connection.execute(
        f"COPY (SELECT {', '.join(cells)} FROM {identifier(table)}) TO {literal(str(path))} "
        f"(HEADER false, PREFIX {literal(header)}, SUFFIX {literal(chr(10))})"
    )


def write_qupath(
    path: Path, sources: Sources, slide_id: str, tiles: list[Row], glomeruli: list[Row]
) -> None:
    stain, origin = sources.slides[slide_id]["stain"], sources.view(slide_id)["origin"]
    sql = (
        "FROM glomerulus_scores WHERE slide_id = $1 UNION ALL FROM patch_scores WHERE slide_id = $1"
    )
    scores, features = grouped(sources.rows(sql, slide_id), "glomerulus_id"), []

    @functools.cache
    def title(prefix: str, number: int) -> str:
        feature = sources.features.get((stain, numbered(prefix, number - 1)))
        return feature.title if feature else f"{prefix} {number}"

    for row in tiles:
        box = row["x"] - origin[0], row["y"] - origin[1], row["size"], row["height"]
        measured = {key: row[key] for key in ("word", "distance", "tissue_fraction")}
        name, colour = title("word", row["word"]), word_colour(row["word"])
        features.append(qupath_tile(box, name, colour, measurements=measured))
    for row in glomeruli:
        if row["outline"]:
            measured = {
                key: row[key]
                for key in ("cluster", "probability", "area_um2", "section", "confidence")
                if row[key]
            }
            measured["sclerosed"] = int(row["structure"] == SCLEROSED)
            measured |= {
                score["feature"]: score["score"] for score in scores.get(row["glomerulus_id"], ())
            }
            cluster, outline = row["cluster"], shapely.from_wkt(row["outline"])
            name, colour = (
                (title("cluster", cluster), word_colour(cluster))
                if cluster
                else (row["structure"], [])
            )
            more = {
                "objectType": "detection",
                "name": row["glomerulus_id"],
                "measurements": measured,
            }
            features.append(qupath_feature(outline, name, origin, colour, **more))
    write_geojson(path, features)
    with_download(path)
