import re

import pytest

from renal_assets.errors import StudyError
from renal_assets.study.discovery import find_files, parts_of, why_unreadable
from renal_assets.study.settings import Settings, load_settings
from renal_assets.study.starter import commented_settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tiles]\nmmp = 1", r"Did you mean mpp, under \[tiles\]"),
        ("mpp = 1", r"Did you mean mpp, under \[tiles\]"),
        ("[tiles]\nseed = 1", "Did you mean seed, at the top level"),
        ("[tiles]\nmpp = 0,5", "not valid TOML.*line 2"),
        ("[words]\nk = 1", r"words\.k: .*greater than or equal to 2"),
        ("[compute]\ndevice = 'gpu'", r"compute\.device"),
    ],
)
def test_a_wrong_setting_is_explained(text, message, tmp_path):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(StudyError, match=message):
        load_settings(tmp_path / "study.toml")


def test_the_starter_settings_are_the_defaults_and_each_line_works(tmp_path):
    path = tmp_path / "study.toml"
    path.write_text(commented_settings(), encoding="utf-8-sig")
    assert load_settings(path) == Settings()
    path.write_text(re.sub(r"(?m)^# (?=\w+ = )", "", commented_settings()))
    changed = load_settings(path)
    assert (changed.words.k, changed.tiles) == (9, Settings().tiles)


def test_what_counts_as_a_slide(tmp_path):
    names = (
        "a.b.SVS 2021/c.ome.tif d/1.dcm d/2.dcm e.mrxs e/Data0000.dat e/Slidedat.ini f.czi g.png "
        "old/g.jpg ._a.svs Thumbs.db h.svs.part .hidden/i.svs a.b.svs.geojson c.geojson"
    )
    for path in [tmp_path / "slides" / n for n in names.split()] + [
        tmp_path / "annotations/c.geojson"
    ]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (tmp_path / "slides" / "loop").symlink_to(tmp_path / "slides")
    (tmp_path / "slides" / "j.svs").symlink_to("nowhere")
    slides, annotations = find_files(tmp_path)
    assert list(slides) == ["a.b", "c", "d", "e", "f", "g", "j"]
    assert [name for name, paths in slides.items() if why_unreadable(paths)] == ["g", "j"]
    assert [len(parts_of(slides[name][0])) for name in "cde"] == [1, 2, 3]
    assert {name: path.parent.name for name, [path] in annotations.items()} == {
        "a.b": "slides",
        "c": "annotations",
    }


@pytest.mark.parametrize("name", ["Study.TOML", "study.toml.txt"])
def test_settings_under_a_name_that_would_not_be_read(name, tmp_path):
    (tmp_path / name).write_text("seed = 3")
    with pytest.raises(StudyError, match="Rename it"):
        load_settings(tmp_path / "study.toml")
