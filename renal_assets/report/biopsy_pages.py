"""A page for each biopsy, with the files that its slides' viewer needs."""

import functools
import json
import shutil
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import shapely

from renal_assets.features import numbers_in
from renal_assets.imaging import classes
from renal_assets.imaging.pictures import load_picture, save_picture, thumbnail
from renal_assets.imaging.polygons import rings_of
from renal_assets.report.exports import write_qupath
from renal_assets.report.site import Site, script
from renal_assets.report.sources import (
    Row,
    SlideResults,
    Sources,
    biopsy_href,
    biopsy_label,
    grouped,
)
from renal_assets.results.fingerprints import fingerprint
from renal_assets.results.layout import OUTLINES, SMALL_CROP_SIDE, SMALL_CROPS, THUMBNAIL
from renal_assets.results.store import Store
from renal_assets.results.tile_store import open_tiles

_MAX_CROPS, _POINT_UM = 500, 60
_SHOWN_OF_CROPS = ("crop_index", "glomerulus_id", "cluster", "x", "y", "structure", "confidence")
_COMPARTMENTS = {
    name: "#" + bytes(classes.COLOURS[name]).hex()
    for name in (classes.CORTEX, classes.SCARRED, classes.MEDULLA, classes.OTHER_TISSUE)
}


def slide_key(slide_id: str) -> str:
    return fingerprint(slide_id)


def place_href(sources: Sources, row: Row) -> str:
    """The link that opens the viewer on a tile or glomerulus."""
    page = f"{biopsy_href(sources.slides[row['slide_id']])}#slide={slide_key(row['slide_id'])}"
    return (
        page
        if row["x"] is None
        else f"{page}&x={row['x']:.0f}&y={row['y']:.0f}&size={row['size']:.0f}"
    )


def write_biopsy_pages(site: Site, sources: Sources, shared: Row) -> dict[str, Row]:
    """Gives each slide's row, with the paths of its files."""
    views = [_view_tiles(site, sources.results[name]) for name in sources.slides]
    with ThreadPoolExecutor(2) as pool:  # one runs Python while the other waits for files or SQL
        files = pool.map(functools.partial(_slide_files, site, sources), sources.slides, views)
        slides = {name: row | next(files) for name, row in sources.slides.items()}
    scores_of = _scores_by_biopsy(sources)
    pieces = grouped(sources.rows("FROM sections WHERE tissue_mm2 >= 0.1"), "slide_id")
    for key, own in grouped(slides.values(), "patient_id", "biopsy_id").items():
        by_method = grouped(sorted(scores_of(key), key=sources.in_method_order), "stain", "method")
        tables = [
            {
                "stain": stain,
                "title": sources.methods[method].title,
                "meaning": sources.methods[method].meaning,
                "rows": [(sources.features[stain, row["feature"]], row) for row in rows],
            }
            for (stain, method), rows in by_method.items()
        ]
        stains = {slide["stain"] for slide in own}
        legends = {
            s: {m: sources.clusters(s, m) for m in ("words", "glomeruli")} for s in sorted(stains)
        }
        values = {
            "title": biopsy_label(own[0]),
            "slides": [slide | {"pieces": pieces.get(slide["slide_id"], [])} for slide in own],
            "tables": tables,
            "legends": legends,
            "compartments": _COMPARTMENTS,
        }
        site.page(biopsy_href(own[0]), "biopsy.html", **shared, **values)
    return slides


def _scores_by_biopsy(sources: Sources) -> Callable[[tuple[str, str]], list[Row]]:
    """They stay in columns until asked for: as rows, those of 5,000 biopsies take 300 MB."""
    scores = pa.table(sources.connection.sql("FROM scores")).combine_chunks()
    places = defaultdict(list)
    owners = (scores[name].to_pylist() for name in ("patient_id", "biopsy_id"))
    for place, key in enumerate(zip(*owners, strict=True)):
        places[key].append(place)
    return lambda key: scores.take(places[key]).to_pylist() if key in places else []


def _view_tiles(site: Site, slide: SlideResults) -> str | None:
    """Gives their folder, which slides of the same content share."""
    if "slide_view" not in slide.receipts:
        return None
    view = f"views/{slide.fingerprints['slide_view']}"
    site.keep(view, None, lambda path: shutil.copytree(slide.result("slide_view") / "tiles", path))
    return view


def _slide_files(site: Site, sources: Sources, slide_id: str, view: str | None) -> Row:
    slide, key = sources.results[slide_id], slide_key(slide_id)
    stain, folder = sources.slides[slide_id]["stain"], f"slides/{key}"

    def make(path: Path) -> None:
        path.mkdir()
        tiles = sources.rows("FROM tiles WHERE slide_id = ? ORDER BY tile_index", slide_id)
        glomeruli = sources.rows("FROM glomeruli WHERE slide_id = ? ORDER BY crop_index", slide_id)
        crops = []
        if "glomerulus_crops" in slide.receipts:
            shown = glomeruli[:_MAX_CROPS]
            _copy_crops(slide.result("glomerulus_crops"), len(shown), path)
            for row in shown:
                side = 1.3 * row["area_um2"] ** 0.5 if row["area_um2"] else 240
                size = side / (sources.slides[slide_id]["mpp"] or 1)
                crops.append({name: row[name] for name in _SHOWN_OF_CROPS} | {"size": size})
        (path / "crops.json").write_text(json.dumps(crops))
        scan = Store(sources.study.root).folder(
            "slide_scan", slide.fingerprints.get("slide_scan", "")
        )
        if (scan / THUMBNAIL).exists():  # a slide that failed may have one too
            save_picture(path / "thumbnail.jpg", thumbnail(load_picture(scan / THUMBNAIL), 320))
        if view:
            (path / "viewer.js").write_text(
                script(key, _viewer_data(sources, slide_id, tiles, glomeruli))
            )
            write_qupath(path / "qupath.geojson", sources, slide_id, tiles, glomeruli)

    named = [
        feature.title
        for feature in sources.features.values()
        if feature.stain == stain and (feature.name or feature.artefact)
    ]
    made = site.keep(folder, (slide.fingerprints, sorted(slide.receipts), named), make)
    return {
        "key": key,
        "href": biopsy_href(sources.slides[slide_id]),
        "folder": folder,
        "view": view,
        "qupath": view and f"{folder}/qupath.geojson",
        "thumbnail": f"{folder}/thumbnail.jpg" if (made / "thumbnail.jpg").exists() else None,
        "crops": dict(grouped(json.loads((made / "crops.json").read_bytes()), "cluster")),
    }


def _copy_crops(result: Path, count: int, folder: Path) -> None:
    """Crops that an earlier release cut have no small pictures beside them."""
    store = None if (result / SMALL_CROPS).is_dir() else open_tiles(result)
    for index in range(count):
        if store is None:
            shutil.copyfile(result / SMALL_CROPS / f"{index}.jpg", folder / f"{index}.jpg")
        else:
            save_picture(folder / f"{index}.jpg", thumbnail(store[index], SMALL_CROP_SIDE))


def _viewer_data(sources: Sources, slide_id: str, tiles: list[Row], glomeruli: list[Row]) -> Row:
    slide, view = sources.results[slide_id], sources.view(slide_id)
    outlines = [(shapely.from_wkt(row["outline"]), row) for row in glomeruli if row["outline"]]
    sql = "FROM glomerulus_scores WHERE slide_id = ? ORDER BY score DESC"
    likeliest = grouped(sources.rows(sql, slide_id), "glomerulus_id")
    return {
        **view,
        "present": sorted(path.stem for path in (slide.result("slide_view") / "tiles").iterdir()),
        "tiles": [[row[key] for key in ("x", "y", "size", "height", "word")] for row in tiles],
        "glomeruli": [
            {key: row[key] for key in ("structure", "confidence", "x", "y")}
            | {
                "outline": rings_of(
                    [
                        shape
                        if shape.area
                        else shape.buffer(_POINT_UM * view["scale"][0] / view["mpp"])
                    ]
                )[0]
            }
            | {
                "clusters": [
                    [*numbers_in(own["feature"]), own["score"]]
                    for own in likeliest[row["glomerulus_id"]][:2]
                ]
            }
            for shape, row in outlines
        ],
        "compartments": _compartments(slide, view["origin"]) if "cortex" in slide.receipts else {},
    }


def _compartments(slide: SlideResults, origin: list[int]) -> dict[str, list[list[list[int]]]]:
    """The rings of each, in level-0 pixels."""
    features = json.loads((slide.result("cortex") / OUTLINES).read_bytes())["features"]
    drawn: dict[str, list[shapely.Geometry]] = {name: [] for name in _COMPARTMENTS}
    for feature in features:
        name = feature["properties"]["classification"]["name"].lower().replace(" ", "_")
        if name in drawn:
            area = shapely.from_geojson(json.dumps(feature["geometry"]))
            drawn[name].append(shapely.transform(area, lambda points: points + origin))
    return {name: rings_of(areas) for name, areas in drawn.items()}
