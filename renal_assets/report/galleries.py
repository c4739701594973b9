"""The tiles, glomeruli and patches that show what a word or cluster is."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import shapely

from renal_assets.imaging.crops import PATCHES_ACROSS, patches
from renal_assets.imaging.glomeruli import square_about
from renal_assets.imaging.pictures import load_picture, save_picture, thumbnail
from renal_assets.imaging.readers import Pixels
from renal_assets.report.site import Site
from renal_assets.report.sources import Row, Sources, slug
from renal_assets.results.layout import CLUSTERED, LOG_PROBABILITIES
from renal_assets.results.tile_store import open_tiles

_SHOWN, _PER_SLIDE, _SIDE = 8, 3, 256


def gallery(site: Site, sources: Sources, stain: str, method: str) -> list[Row]:
    """Examples from the slides that the model was fitted on, so that a new slide changes none.

    Each has a cluster, a kind (typical or random), a picture, perhaps its saliency, and a place.
    """
    slides, name = sources.fitted(stain, method), f"galleries/{slug(stain)}-{method}"
    examples = sources.rows("FROM cluster_examples WHERE stain = ? AND method = ?", stain, method)

    def make(folder: Path) -> None:
        folder.mkdir()
        found = (
            _tiles(sources, slides)
            if method == "words"
            else _crops(sources, slides, method, examples)
        )
        rows: list[Row] = []
        for row, image in found:
            save_picture(folder / f"{len(rows)}.jpg", thumbnail(image, _SIDE))
            if maps := row.pop("maps", None):
                shutil.copyfile(sources.study.root / maps, folder / f"{len(rows)}-saliency.jpg")
            saliency = f"{name}/{len(rows)}-saliency.jpg" if maps else None
            rows.append(row | {"picture": f"{name}/{len(rows)}.jpg", "saliency": saliency})
        (folder / "index.json").write_text(json.dumps(rows))

    results = [
        (slide, sources.results[slide].fingerprints[CLUSTERED[method][1]]) for slide in slides
    ]
    return list(
        json.loads((site.keep(name, (results, examples), make) / "index.json").read_bytes())
    )


def mosaic(site: Site, rows: list[Row], kind: str, count: int) -> dict[int, list[Pixels]]:
    """By cluster, `count` pictures of a kind; for "saliency", the Grad-CAM of the typical ones."""
    pictures: dict[int, list[Pixels]] = {}
    for row in rows:
        own = pictures.setdefault(row["cluster"], [])
        if len(own) < count and kind == "saliency" and row["saliency"]:
            own.append(np.hsplit(load_picture(site.root / row["saliency"]), 5)[1])
        elif len(own) < count and row["kind"] == kind:
            own.append(load_picture(site.root / row["picture"]))
    blank = np.full((8, 8, 3), 255, np.uint8)
    return {cluster: own + [blank] * (count - len(own)) for cluster, own in pictures.items()}


def _tiles(sources: Sources, slides: list[str]) -> Iterator[tuple[Row, Pixels]]:
    limit = max(_PER_SLIDE, -(-_SHOWN // len(slides)))
    orders = {
        "typical": f"nth > {limit}, distance",
        "random": f"md5(concat({sources.study.settings.seed}, distance))",
    }
    for kind, order in orders.items():
        chosen = sources.rows(
            "SELECT word AS cluster, slide_id, x + size / 2 AS x, y + height / 2 "
            "AS y, size, tile_index "
            "FROM (SELECT *, row_number() OVER (PARTITION BY word, slide_id "
            "ORDER BY distance) AS nth "
            "FROM tiles WHERE slide_id IN (SELECT unnest(?))) "
            f"QUALIFY row_number() OVER (PARTITION BY word ORDER BY {order}) <= "
            f"{_SHOWN} ORDER BY word, {order}",
            slides,
        )
        for row in chosen:
            yield row | {"kind": kind}, sources.tile(row["slide_id"], row["tile_index"])


def _crops(
    sources: Sources, slides: list[str], method: str, examples: list[Row]
) -> Iterator[tuple[Row, Pixels]]:
    glomeruli = sources.rows(
        "SELECT slide_id, glomerulus_id, crop_index, x, y, outline, coalesce(sqrt(area_um2) "
        "* 1.3, 240) / mpp AS size "
        "FROM glomeruli JOIN slides USING (slide_id) WHERE slide_id IN (SELECT unnest($1)) "
        "ORDER BY list_position($1, slide_id), crop_index",
        slides,
    )
    by_id = {(row["slide_id"], row["glomerulus_id"]): row for row in glomeruli}
    stores = {
        slide: open_tiles(sources.results[slide].result("glomerulus_crops")) for slide in slides
    }

    def shown(row: Row, patch: int) -> tuple[Row, Pixels]:
        crop: Pixels = stores[row["slide_id"]][row["crop_index"]]
        if method == "patches":
            return row | _place_of_patch(sources, row, patch), np.asarray(patches(crop)[patch])
        return row | {"outline": None}, crop

    for example in examples:
        row = by_id[example["slide_id"], example["glomerulus_id"]]
        labels = {"cluster": example["cluster"], "kind": "typical", "maps": example["picture"]}
        yield shown(row | labels, (example["patch"] or 1) - 1)
    folders = [sources.results[slide].result(CLUSTERED[method][1]) for slide in slides]
    clusters = np.concatenate(
        [np.load(folder / LOG_PROBABILITIES).argmax(axis=2) for folder in folders]
    )
    random = np.random.default_rng(sources.study.settings.seed)
    for cluster in np.unique(clusters).tolist():
        for index, patch in random.permutation(np.argwhere(clusters == cluster))[:_SHOWN]:
            yield shown(glomeruli[index] | {"cluster": cluster + 1, "kind": "random"}, patch)


def _place_of_patch(sources: Sources, glomerulus: Row, patch: int) -> Row:
    """In the square that the crop was cut from. Glass at its edge was trimmed, which shifts it."""
    if not glomerulus["outline"]:
        return {}
    mpp, point_um = (
        sources.slides[glomerulus["slide_id"]]["mpp"],
        sources.study.settings.glomeruli.point_um,
    )
    left, top, side, _ = square_about(shapely.from_wkt(glomerulus["outline"]), (mpp, mpp), point_um)
    (row, column), size = divmod(int(patch), PATCHES_ACROSS), side / PATCHES_ACROSS
    return {
        "x": left + (column + 0.5) * size,
        "y": top + (row + 0.5) * size,
        "size": size,
        "outline": None,
    }
