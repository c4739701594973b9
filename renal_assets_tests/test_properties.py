"""Properties that hold for any input. The examples are the same on every run."""

import json
from contextlib import suppress

import numpy as np
import pytest
import shapely
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from renal_assets.errors import BadInputError
from renal_assets.imaging.glomeruli import square_about
from renal_assets.imaging.overview import SlideMask
from renal_assets.pipeline.catalog import step_list
from renal_assets.pipeline.planner import plan
from renal_assets.pipeline.resolve import resolve_study
from renal_assets.results.fingerprints import files_digest, fingerprint
from renal_assets.study.annotations.geojson import qupath_feature, write_geojson
from renal_assets.study.annotations.outlines import read_outlines
from renal_assets_tests.support import SLIDE_ASSETS as MADE
from renal_assets_tests.support import opened

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
places, sides = st.integers(0, 200_000), st.integers(2, 3000)
boxes = st.builds(lambda x, y, w, h: shapely.box(x, y, x + w, y + h), places, places, sides, sides)
scalars = st.none() | st.booleans() | st.integers() | st.text(max_size=6)
WORDS = "type Feature FeatureCollection features geometry Polygon Point LineString coordinates"
words = st.sampled_from([*WORDS.split(), "properties", "classification", "name", "names"])
documents = st.recursive(
    scalars | words | st.floats(), lambda inner: st.lists(inner) | st.dictionaries(words, inner)
)


@seeded
@given(boxes, places, places)
def test_an_outline_exported_for_qupath_comes_back_in_place(tmp_path, box, left, top):
    write_geojson(tmp_path / "a.geojson", [qupath_feature(box, "glomerulus", (left, top))])
    assert (
        read_outlines(tmp_path / "a.geojson", {})
        .placed((left, top), None)
        .area("glomerulus")
        .equals(box)
    )


@seeded
@given(boxes, st.floats(0.1, 4), st.floats(0.5, 2))
def test_a_crop_is_square_in_microns_and_holds_its_outline(box, mpp, stretch):
    x, y, width, height = square_about(box, (mpp, mpp * stretch), 240)
    assert width == pytest.approx(height * stretch, abs=2)
    assert shapely.box(x, y, x + width, y + height).buffer(1.5).contains(box)


@seeded
@given(places, places, st.integers(64, 700), st.integers(64, 700), st.floats(4, 40))
def test_tiles_lie_on_the_tissue_and_never_overlap(left, top, width, height, scale):
    labels = np.zeros((100, 120), np.uint8)
    labels[20:80, 30:100] = 1
    mask = SlideMask(labels, (left, top, round(120 * scale), round(100 * scale)))
    grid = mask.grid(width, height, 0.6)
    centres = (grid.corners + np.array([width, height]) / 2 - (left, top)) / mask.scale
    assert ((centres > (29, 19)) & (centres < (101, 81))).all()
    assert len(np.unique(grid.cells(), axis=0)) == len(grid)
    assert len(grid) >= max(0, 70 * scale // width - 1) * max(0, 60 * scale // height - 1)


@seeded
@given(st.dictionaries(st.text(max_size=3), scalars), st.dictionaries(st.text(max_size=3), scalars))
def test_a_fingerprint_follows_the_values_and_not_their_order(first, second):
    assert fingerprint(first) == fingerprint(dict(reversed(first.items())))
    same = repr(sorted(first.items())) == repr(sorted(second.items()))
    assert (fingerprint(first) == fingerprint(second)) == same


@seeded
@given(st.lists(st.binary(max_size=4), min_size=1, max_size=4), st.data())
def test_a_digest_follows_the_content_and_not_the_names(tmp_path, contents, data):
    def digest(prefix, parts):
        for number, part in enumerate(parts):
            (tmp_path / f"{prefix}{number}").write_bytes(part)
        return files_digest(tmp_path / f"{prefix}{number}" for number in range(len(parts)))

    assert digest("a", contents) == digest("b", data.draw(st.permutations(contents)))
    assert digest("a", contents) != digest("c", [contents[0] + b"x", *contents[1:]])


@seeded
@given(boxes, st.sampled_from(".,"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_every_annotation_format_gives_the_same_outline(tmp_path, box, mark, encoding):
    def points(tag):
        return "".join(f'<{tag} X="{x:.0f}{mark}0" Y="{y:.0f}"/>' for x, y in box.exterior.coords)

    texts = {
        "scope.xml": f'<Annotations><Annotation Name="Glomerulus"><Region>{points("Vertex")}'
        "</Region></Annotation></Annotations>",
        "asap.xml": f'<ASAP_Annotations><Annotation PartOfGroup="glomeruli">{points("Coordinate")}'
        "</Annotation></ASAP_Annotations>",
        "qupath.geojson": json.dumps(qupath_feature(box, "glomerulus", (0, 0))),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text, encoding=encoding)
        assert read_outlines(tmp_path / name, {}).area("glomerulus").equals(box)


@settings(seeded, max_examples=300)
@given(documents, st.sampled_from(["Polygon", "Point", "LineString", "MultiPolygon", None]))
def test_any_json_gives_valid_outlines_or_a_message(tmp_path, document, kind):
    geometry = {"type": kind, "coordinates": document} if kind else document
    feature = {"type": "Feature", "geometry": geometry, "properties": {"name": "glomerulus"}}
    (tmp_path / "a.geojson").write_text(json.dumps(feature))
    with suppress(BadInputError):
        found = read_outlines(tmp_path / "a.geojson", {}).shapes.get("glomerulus", [])
        assert all(geometry.is_valid for geometry in found)


@seeded
@given(
    st.sets(st.tuples(st.sampled_from("abc"), st.sampled_from(sorted(MADE - {"slide_quality"}))))
)
def test_the_planner_asks_for_exactly_what_is_missing_in_an_order_that_can_run(study, lost):
    state = resolve_study(opened(study), afresh=True)
    folders = [state.slides[slide].result(asset) for slide, asset in lost]
    for folder in folders:
        folder.rename(folder.with_suffix(".away"))
    tasks = plan(resolve_study(opened(study), afresh=True), retry_before=0)
    for folder in folders:
        folder.with_suffix(".away").rename(folder)
    read = step_list().assets["slide_quality"].needs
    checked = {(slide, "slide_quality") for slide, asset in lost if asset in read}
    assert {(task.slide_id, asset) for task in tasks for asset in task.assets} == lost | checked
    order = [asset.name for asset in step_list().slide_assets]
    assert all(list(task.assets) == sorted(task.assets, key=order.index) for task in tasks)
