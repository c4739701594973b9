import json

import pytest

from renal_assets.errors import BadInputError
from renal_assets.study.annotations.classes import structure_of
from renal_assets.study.annotations.outlines import read_outlines
from renal_assets_tests.support import shared

SQUARE = [(0, 0), (10, 0), (10, 10), (0, 10), (0, 0)]


def read(folder, name, text, classes=None, matrix=None):
    (folder / name).write_text(text, encoding="utf-8-sig")
    return read_outlines(folder / name, classes or {}).placed((100, 200), matrix)


def feature(properties, kind="Polygon", coordinates=(SQUARE,)):
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates},
        "properties": properties,
    }


def vertices(tag, points):
    return "".join(f'<{tag} X="{x}" Y="{y}"/>' for x, y in points)


@pytest.mark.parametrize(
    ("label", "structure"),
    [
        ("Ignore*", "ignore"),
        ("Cortex: scarred", "cortex"),
        ("GLOMERULI", "glomerulus"),
        ("glom 12", "glomerulus"),
        ("Non-sclerotic glomerulus", "glomerulus"),
        ("Glomerulus: sclerosed", "sclerosed_glomerulus"),
        ("globally_sclerotic_glomeruli", "sclerosed_glomerulus"),
        ("Periglomerular fibrosis", None),
        ("", None),
        ("g 3", "glomerulus"),
    ],
)
def test_class_names(label, structure):
    assert structure_of((label,), {"G": "glomerulus"}) == structure


@pytest.mark.parametrize(
    "properties",
    [
        {"classification": {"name": "Cortex"}},
        {"classification": {"names": ["cortex", "x"]}},
        {"name": "Cortex"},
    ],
)
@pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: [f], lambda f: {"type": "FeatureCollection", "features": [f]}]
)
def test_qupath_measures_from_the_scanned_area(properties, wrap, tmp_path):
    found = read(tmp_path, "a.geojson", json.dumps(wrap(feature(properties))))
    assert found.area("cortex").bounds == (100, 200, 110, 210)


def test_ndp_view_measures_nanometres_from_the_centre(tmp_path):
    points = "".join(f"<point><x>{500 * x}</x><y>{500 * y}</y></point>" for x, y in SQUARE[:4])
    marks = [
        '<annotation type="circle"><x>-5000</x><y>0</y><radius>1000</radius></annotation>',
        '<annotation type="pin"><x>1000</x><y>2000</y></annotation>',
        f'<annotation type="freehand"><pointlist>{points}</pointlist></annotation>',
    ]
    text = (
        "<annotations>"
        + "".join(f"<ndpviewstate><title/>{m}</ndpviewstate>" for m in marks)
        + "</annotations>"
    )
    assert read(tmp_path, "a.ndpa", text).unknown == {"": 3}
    found = read(tmp_path, "a.ndpa", text, {"": "glomerulus"}, (0.002, 0, 0, 0.002, 50, 70))
    assert [g.bounds for g in found.shapes["glomerulus"]] == [
        (38, 68, 42, 72),
        (52, 74, 52, 74),
        (50, 70, 60, 80),
    ]
    with pytest.raises(BadInputError, match="NDPI file"):
        read(tmp_path, "a.ndpa", text, {"": "glomerulus"})


def test_imagescope(tmp_path):
    hole = [(2, 2), (4, 2), (4, 4), (2, 4)]
    text = f"""<Annotations><Annotation Name="Glomeruli"><Regions>
    <Region Type="0"><Vertices>{vertices("Vertex", SQUARE)}</Vertices></Region>
    <Region Type="1" NegativeROA="1"><Vertices>{vertices("Vertex", hole)}</Vertices></Region>
    <Region Type="2" Text="GSG">{vertices("Vertex", [(20, 20), (40, 30)])}</Region>
    </Regions></Annotation></Annotations>"""
    found = read(tmp_path, "a.xml", text)
    assert found.area("glomerulus").area == 96
    assert found.area("sclerosed_glomerulus").bounds == (20, 20, 40, 30)
    assert found.area("sclerosed_glomerulus").area == pytest.approx(157, abs=1)


def test_asap(tmp_path):
    text = f"""<ASAP_Annotations><Annotations>
    <Annotation Name="Annotation 0" Type="Spline" PartOfGroup="Cortex">
      {vertices("Coordinate", SQUARE)}</Annotation>
    <Annotation Name="glom" Type="Dot" PartOfGroup="None">
      {vertices("Coordinate", [("1,5", "2")])}</Annotation>
    </Annotations></ASAP_Annotations>"""
    found = read(tmp_path, "a.xml", text)
    assert (found.area("cortex").area, found.area("glomerulus").bounds) == (100, (1.5, 2, 1.5, 2))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("asap.xml", "metastasis"),
        ("imagescope.xml", ""),
        ("ndpview.ndpa", "Tumor"),
        ("qupath-0.5.geojson", "I"),
    ],
)
def test_real_exports(name, label):
    path = shared(f"data/formats/annotations/{name}")
    shapes = read_outlines(path, {label: "glomerulus"}).shapes["glomerulus"]
    unmapped = read_outlines(path, {})
    assert len(shapes) == (unmapped.unknown.get(label) or len(unmapped.shapes["other_tissue"]))
    assert all(shape.is_valid and shape.area > 0 for shape in shapes)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.geojson",
            json.dumps(feature({"name": "Cortex"}, "LineString", [(0, 0), (5, 5)])),
            "closed area",
        ),
        ("a.geojson", '{"type": "FeatureColl', "cannot be read"),
        ("a.xml", "<Annotations><Annot", "cannot be read"),
        ("a.xml", "<scanner/>", "not from NDP.view"),
    ],
)
def test_bad_input(name, text, message, tmp_path):
    with pytest.raises(BadInputError, match=message):
        read(tmp_path, name, text)
