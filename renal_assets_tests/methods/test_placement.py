"""Outlines as other programs write them, and in frames that may not be the slide's."""

import gzip
import json
import zipfile

import numpy as np
import pytest
import shapely
from PIL import Image, ImageOps

import renal_assets as ra
from renal_assets.errors import BadInputError
from renal_assets.imaging.glomeruli import screen
from renal_assets.imaging.overview import SlideMask
from renal_assets.imaging.tissue import TISSUE
from renal_assets.methods.slides.placement import _to_stored
from renal_assets.study.annotations.geojson import qupath_feature
from renal_assets.study.annotations.outlines import read_outlines
from renal_assets_tests.imaging import formats
from renal_assets_tests.support import (
    ALL_TISSUE,
    annotate,
    edit,
    new_study,
    put_slide,
    renal,
    rows,
    small_core,
)

BOX = shapely.box(0, 0, 100, 100)


def region(left, top, right, bottom, hole=0, tag="Vertex"):
    corners = ((left, top), (right, top), (right, bottom), (left, bottom))
    points = "".join(f'<{tag} X="{x}" Y="{y}"/>' for x, y in corners)
    return f'<Region NegativeROA="{hole}"><Vertices>{points}</Vertices></Region>'


def layers(path, *contents, mpp=""):
    own = (
        f'<Annotation Id="{n}" Name="{name}">{text}</Annotation>'
        for n, (name, text) in enumerate(contents, 1)
    )
    path.write_text(f'<Annotations MicronsPerPixel="{mpp}">{"".join(own)}</Annotations>')
    return path


def feature(name, **more):
    return qupath_feature(BOX, name, (0, 0), (1, 2, 3), **more)


def counts(path, classes=None):
    return {name: len(own) for name, own in read_outlines(path, classes or {}).shapes.items()}


def test_nested_compressed_and_kpmp_outlines(tmp_path):
    children = [feature(f"{prefix}globally_sclerotic_glomeruli") for prefix in ("", "non_", "non_")]
    text = json.dumps([feature("Cortex", childObjects=children)])
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", text)
    for name in ("a.geojson.gz", "a.zip"):
        assert counts(tmp_path / name) == {"cortex": 1, "sclerosed_glomerulus": 1, "glomerulus": 2}
    (tmp_path / "a.geojson").write_text(text.replace("non_globally_sclerotic", "viable"))
    with pytest.raises(BadInputError, match="viable_glomeruli"):
        counts(tmp_path / "a.geojson")


def test_halo_islands_and_unnamed_layers(tmp_path):
    nested = region(0, 0, 90, 90, tag="V") + region(10, 10, 80, 80, hole=1) + region(20, 20, 30, 30)
    cortex = read_outlines(layers(tmp_path / "a.xml", ("Cortex", nested)), {}).area("cortex")
    assert cortex.area == 90**2 - 70**2 + 10**2
    path = layers(tmp_path / "a.xml", ("", region(0, 0, 9, 9)), ("", region(0, 0, 9, 9) * 2))
    assert counts(path, {"": "glomerulus"}) == {}
    assert counts(path, {"Layer 1": "glomerulus", "2": "tubule"}) == {"glomerulus": 1, "tubule": 2}


def test_an_overshoot_is_no_second_glomerulus():
    loop = shapely.MultiPolygon(
        [BOX, shapely.box(100, 100, 130, 130), shapely.box(200, 0, 240, 40)]
    )
    mask = SlideMask(np.full((40, 40), TISSUE, np.uint8), (0, 0, 400, 400))
    assert [one.geometry.area for one in screen([(loop, "glomerulus")], mask, (1, 1))] == [
        1e4,
        1600,
    ]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_point_as_shown_finds_its_stored_pixel(orientation):
    image = Image.new("L", (6, 4))
    image.putpixel((4, 0), 1)
    image.getexif()[274] = orientation
    [[y, x]] = np.argwhere(np.array(ImageOps.exif_transpose(image))) + 0.5
    a, b, c, d, right, down = _to_stored(orientation, 6, 4)
    assert (a * x + b * y + right, c * x + d * y + down) == (4.5, 0.5)


def test_a_frame_in_doubt_is_refused_until_study_toml_gives_it(tmp_path):
    root = new_study(
        tmp_path,
        f"methods = ['morphometry']\n{ALL_TISSUE}[ingest]\nsettle_seconds = 0\n[annotations]\n",
    )
    slides, pixels = root / "slides", np.ascontiguousarray(small_core(0)[:1280, :1792])
    for name, write in (("origin", formats.scn), ("turned", formats.scn)):
        write(slides, pixels[:, :: 1 if name == "origin" else -1]).rename(slides / f"{name}.scn")
    for seed, name in enumerate(("scale", "ignore"), 1):
        put_slide(slides / f"{name}.tif", seed)
    (image := Image.fromarray(pixels)).getexif()[274] = 3
    image.save(slides / "exif.jpg", exif=image.getexif())
    image.save(slides / "sizeless.png", compress_level=1)
    (root / "slides.csv").write_text(
        "slide_id,mpp\nexif,0.5\norigin,\nturned,\nscale,\nignore,\nsizeless,\n"
    )
    annotate(slides / "origin.geojson", Glomerulus=(1700, 900, 1900, 1100))
    annotate(slides / "exif.geojson", Glomerulus=(500, 500, 700, 700))
    annotate(slides / "ignore.geojson", Ignore=(5000, 0, 6000, 900))
    layers(slides / "turned.xml", ("Glomeruli", region(1000, 800, 1200, 1000)))
    layers(slides / "scale.xml", ("Glomeruli", region(300, 300, 400, 400)), mpp=1)
    assert (
        "Will fail: The file does not state"
        in ra.open_study(root).status().set_index("slide_id").why["sizeless"]
    )
    assert renal("run", root) == 1
    errors = dict(rows(root, "SELECT slide_id, error FROM slides"))
    causes = {
        "origin": "slide's corner",
        "turned": "Leica",
        "scale": "drawn at 1",
        "ignore": "off the slide",
        "exif": "orientation",
    }
    assert [name for name, cause in causes.items() if cause not in (errors[name] or "")] == []
    edit(root / "study.toml", "[annotations]", "[annotations]\nframe = 'rescaled'")
    assert renal("run", root) == 1
    assert rows(root, "SELECT x, y FROM glomeruli WHERE slide_id = 'scale'") == [(700, 700)]
