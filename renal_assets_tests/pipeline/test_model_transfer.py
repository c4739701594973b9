"""`renal model`: the same scale in another study, and going back."""

import json
import shutil
import zipfile

import pytest

from renal_assets.results.models import ModelShelf
from renal_assets_tests.support import edit, put_slide, renal, rows, scores

SCORES = "SELECT method, feature, score, ci_low, ci_high, model_id FROM scores "


@pytest.fixture(scope="module")
def exported(fitted_study, tmp_path_factory):
    root = shutil.copytree(fitted_study, tmp_path_factory.mktemp("e") / "e", symlinks=True)
    [(model,)] = rows(root, "SELECT model_id FROM models WHERE k > 0")
    (root / "names.csv").write_text(f"model_id,feature,name\n{model},word_02,scar\n")
    (root / "slides.csv").write_text("slide_id,patient_id\na,Secret-1\nb,Secret-2\nc,Secret-3\n")
    assert renal("model", "export", root, root / "lab.renal") == 2
    assert renal("run", root) == renal("model", "export", root, root / "lab.renal") == 0
    return root / "lab.renal"


@pytest.fixture
def elsewhere(fitted_study, tmp_path):
    """A study of one of the same slides, with none of the settings."""
    (tmp_path / "slides").mkdir()
    (tmp_path / "slides" / "x.tif").symlink_to(fitted_study / "slides" / "b.tif")
    (tmp_path / "study.toml").write_text("methods = ['words']\ningest.settle_seconds = 0\n")
    return tmp_path


def test_an_imported_model_gives_the_same_scores_and_is_never_refitted(exported, elsewhere, capsys):
    assert b"Secret" not in exported.read_bytes()
    with ModelShelf(elsewhere).editing() as sets:
        sets.edition = 2  # whose own encoder would be in floats
    assert renal("model", "import", elsewhere, exported) == 0
    there = rows(exported.parent, SCORES + "WHERE patient_id = 'Secret-2'")
    assert rows(elsewhere, SCORES) == there != []
    assert rows(elsewhere, "SELECT feature FROM scores WHERE name = 'scar'") == [("word_02",)]
    assert rows(elsewhere, "SELECT count(reference_percentile) FROM scores") == [(len(there),)]
    for seed in range(5):
        put_slide(elsewhere / "slides" / f"y{seed}.tif", 20 + seed)
    assert renal("run", elsewhere) == 0
    assert rows(elsewhere, "SELECT DISTINCT imported, provisional FROM models") == [(True, False)]
    edit(elsewhere / "study.toml", "ingest", "tiles.size = 128\ningest")
    assert renal("run", elsewhere) == 2
    assert "[tiles] size = 64" in capsys.readouterr().err


def test_the_precision_travels_with_the_model(study, elsewhere, capsys):
    edit(study / "study.toml", "[words]", "[encoder]\nquantize = false\n[words]")
    assert renal("run", study) == renal("model", "export", study, study / "floats.renal") == 0
    assert renal("model", "import", elsewhere, study / "floats.renal") == 0
    assert rows(elsewhere, SCORES) == rows(study, SCORES + "WHERE patient_id = 'b'") != []
    assert rows(elsewhere, "FROM models WHERE metrics LIKE '%bits%'") == []
    edit(elsewhere / "study.toml", "ingest", "encoder.quantize = true\ningest")
    assert renal("run", elsewhere) == 2
    assert "[encoder] quantize = false" in capsys.readouterr().err


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("cut", "damaged"),
        ("altered", "checksum"),
        ("newer", "Upgrade"),
        ("path", "manifest"),
        ("stain", "--stain"),
        ("settings", "[tiles] mpp = 1.0"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused(fault, reason, exported, elsewhere, capsys):
    file = shutil.copy(exported, elsewhere / "lab.renal")
    if fault == "cut":
        file.write_bytes(file.read_bytes()[:-1000])
    elif fault == "altered":
        rewritten(exported, file, lambda name, data: data + b" ")
    elif fault == "newer":
        newer = json.dumps({"product": "renal-assets", "format": 99})
        rewritten(exported, file, lambda name, data: newer)
    elif fault == "path":
        rewritten(exported, file, lambda name, data: data.replace(b'"segmenter"', b'"../x"'))
    elif fault == "stain":
        (elsewhere / "slides.csv").write_text("slide_id,stain\nx,PAS\n")
    else:
        edit(elsewhere / "study.toml", "ingest", "tiles.mpp = 0.5\ningest")
    assert renal("model", "import", elsewhere, file) == 2
    assert reason in capsys.readouterr().err
    assert not list(elsewhere.glob("models/*/*"))


def test_a_refit_keeps_numbers_and_names_and_can_be_undone(study, capsys):
    [(old,)] = rows(study, "SELECT model_id FROM models WHERE k > 0")
    named = "".join(f"{old},word_0{n},look {n}\n" for n in range(1, 5))
    (study / "names.csv").write_text(f"model_id,feature,name\n{named}")
    put_slide(study / "slides" / "d.tif", seed=9)
    assert renal("run", study) == 0
    before, words = scores(study), rows(study, "SELECT word FROM tiles ORDER BY slide_id, y, x")
    assert renal("refit", study) == 0
    after = rows(study, "SELECT word FROM tiles ORDER BY slide_id, y, x")
    assert 0.7 < sum(map(tuple.__eq__, words, after)) / len(words) < 1
    matched = rows(study, "SELECT feature, previous_feature FROM cluster_matches WHERE matched")
    assert matched
    assert all(new == previous for new, previous in matched)
    assert sorted(rows(study, "SELECT feature, name FROM features WHERE name IS NOT NULL")) == [
        (feature, f"look {feature[-1]}") for feature, _ in sorted(matched)
    ]
    capsys.readouterr()
    assert renal("model", "list", study) == 0
    assert capsys.readouterr().out.count("visual_dictionary") == 2
    assert (renal("model", "use", study, "zz"), renal("model", "use", study, old[:8])) == (2, 0)
    assert scores(study) == before
