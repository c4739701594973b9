"""The shipped tissue model on real tissue. The kidney is of a donor that it was not trained on."""

import json
import shutil

import numpy as np
import pytest

from renal_assets.demo.biopsy import write_slide
from renal_assets.imaging.readers import open_slide
from renal_assets_tests.support import annotate, edit, measures, renal, rows, shared

KIDNEY = "hubmap/slides/0486052bb"
SETTINGS = 'methods = ["morphometry"]\n[ingest]\nsettle_seconds = 0\n'
SLIDES = "slide_id,patient_id\nlevel-1,levels\nlevel-2,levels\ncore-1,cores\ncore-2,cores\n"
SLIDES += "".join(
    f"{name},{name}\n" for name in ("one", "other", "three", "liver", "mixed", "field")
)


def lane(pixels):
    return np.pad(pixels, ((128, 128), (124, 124), (0, 0)), constant_values=248)


def cut(path, box, size=None):
    with open_slide(shared(f"data/{path}.tif")) as slide:
        return slide.read_box(box, size or box[2:])


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    one, other = (
        lane(cut(KIDNEY, box)) for box in ((4200, 750, 1200, 400), (5900, 1100, 1200, 400))
    )
    liver = lane(cut("atlas/slides/liver", (3000, 3600, 2280, 1520), (1200, 800)))
    images = {"one": one, "other": other, "three": np.vstack([one] * 3), "liver": liver}
    images |= {
        "level-1": one[::-1],
        "level-2": one[:, ::-1],
        "core-1": one[:-8],
        "core-2": other[:-8],
    }
    images |= {"mixed": np.vstack([one, liver]), "field": cut(KIDNEY, (4900, 800, 200, 200))}
    root = tmp_path_factory.mktemp("tissue")
    (root / "slides").mkdir()
    (root / "study.toml").write_text(SETTINGS)
    (root / "slides.csv").write_text(SLIDES)
    for name, image in images.items():
        write_slide(root / "slides" / f"{name}.tif", image.copy(), 2.0)
    assert renal("run", root) == 0
    return root


@pytest.fixture
def study(scored, tmp_path):
    study = shutil.copytree(scored, tmp_path / "study")
    for path in (study / "slides").iterdir():
        if path.stem not in ("one", "other", "liver"):
            path.unlink()
    return study


def test_what_a_pathologist_reports(scored):
    one = measures(scored, "one")
    assert one["glomerulus_count"] >= 5
    assert one["cortex_area"] == pytest.approx(2.4 * 0.8, rel=0.1)
    assert max(one["sclerosed_share"], one["scarred_share"]) < 0.2
    assert not rows(
        scored, "FROM scores WHERE NOT ci_low < ci_high OR score NOT BETWEEN ci_low AND ci_high"
    )
    assert not rows(
        scored, "FROM glomeruli WHERE NOT coalesce(confidence BETWEEN 0.5 AND 1, false)"
    )
    assert rows(scored, "SELECT DISTINCT source FROM scores") == [("detector",)]
    assert rows(scored, "SELECT DISTINCT region FROM slides") == [("detected cortex",)]


def test_cores_add_up_and_levels_do_not(scored):
    one, other, three, levels, cores = (
        measures(scored, name) for name in ("one", "other", "three", "levels", "cores")
    )
    for feature, slack in (("glomerulus_count", 1), ("cortex_area", 0.1)):
        assert [three[feature], levels[feature]] == pytest.approx([one[feature]] * 2, abs=slack)
        assert cores[feature] == pytest.approx(one[feature] + other[feature], abs=slack)
    sql = "SELECT count(*) FILTER (counted), max(section) FROM glomeruli WHERE slide_id LIKE '{}%'"
    assert rows(scored, sql.format("three")) == [(three["glomerulus_count"], 3)]
    assert rows(scored, sql.format("level")) == [(levels["glomerulus_count"], 2)]
    assert rows(scored, sql.format("core")) == [(cores["glomerulus_count"], 1)]


def test_only_kidney_cortex_is_scored(scored):
    assert not measures(scored, "liver")
    assert rows(scored, "SELECT slide_id FROM slides WHERE flags LIKE '%no_cortex%'") == [
        ("liver",)
    ]
    assert rows(scored, "SELECT patient_id FROM cohort WHERE reason LIKE '%no_cortex%'") == [
        ("liver",)
    ]
    one, mixed, field = (measures(scored, name) for name in ("one", "mixed", "field"))
    assert mixed["cortex_area"] == pytest.approx(one["cortex_area"], rel=0.05)
    assert (field["glomerulus_count"], field["cortex_area"] > 0.1) == (0, True)


def test_outlines_and_a_setting_override_the_model(study):
    before = measures(study, "one")
    annotate(study / "annotations" / "liver.geojson", Cortex=(0, 0, 1448, 656))
    halves = {"Medulla": (0, 0, 724, 656), "Scarred cortex": (724, 0, 1448, 328)}
    annotate(study / "annotations" / "one.geojson", **halves)
    assert renal("run", study) == 0
    after = measures(study, "one")
    assert measures(study, "liver")["cortex_area"] > 1
    assert after["cortex_area"] == pytest.approx(before["cortex_area"] / 2, rel=0.15)
    assert after["scarred_share"] == pytest.approx(0.5, abs=0.1)
    assert after["glomerulus_count"] < before["glomerulus_count"]
    shutil.rmtree(study / "annotations")
    edit(study / "study.toml", "[ingest]", "[cortex]\nestimate = false\n[ingest]")
    assert renal("run", study) == 0
    assert measures(study, "liver")["cortex_area"] > 1


def test_a_round_of_correction_and_training(study):
    one, liver = measures(study, "one"), "SELECT flags FROM slides WHERE slide_id = 'liver'"
    exported = json.loads((study / "results" / "outlines" / "one.geojson").read_text())
    named = [(f["properties"]["classification"]["name"], f) for f in exported["features"]]
    glomeruli = [feature for name, feature in named if name == "Glomerulus"]
    complete = [feature for name, feature in named if name == "Complete"]
    (corrected := study / "annotations" / "one.geojson").parent.mkdir()
    corrected.write_text(json.dumps(complete + glomeruli[1:]))
    others = json.loads((study / "results" / "outlines" / "other.geojson").read_text())
    (study / "annotations" / "other.geojson").write_text(json.dumps(others["features"][1:2]))
    assert renal("run", study) == 0
    assert measures(study, "one")["glomerulus_count"] == len(glomeruli) - 1
    assert rows(study, "SELECT DISTINCT source FROM scores") == [("annotation",)]
    assert "sclerosed_share" not in measures(study, "one")  # these files may not tell
    flagged = rows(study, "SELECT slide_id FROM slides WHERE flags LIKE '%more_glomeruli_found%'")
    assert flagged == [("other",)]

    glomeruli[0]["properties"]["classification"]["name"] = "GSG"
    corrected.write_text(text := json.dumps(complete + glomeruli))
    training = '[segmenter]\nadd_to_annotations = true\nsteps = 8\ntest_patients = ["other"]\n'
    edit(study / "study.toml", "[ingest]", training + "[ingest]")
    assert renal("segmenter", "train", study) == 0
    trained = measures(study, "one")
    assert trained["sclerosed_share"] == pytest.approx(1 / len(glomeruli))
    sources = rows(study, "SELECT DISTINCT biopsy_id, source FROM scores ORDER BY 1")
    assert sources == [("one", "annotation"), ("other", "mixed")]
    models = rows(study, "SELECT n_slides, active FROM models WHERE kind = 'segmenter'")
    assert models == [(0, False), (1, True)]
    assert corrected.read_text() == text
    # The outlines said nothing of compartments.
    assert trained["cortex_area"] == pytest.approx(one["cortex_area"], rel=0.05)
    assert "no_cortex" in rows(study, liver)[0][0]
