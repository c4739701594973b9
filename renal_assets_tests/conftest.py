import shutil

import pytest

from renal_assets_tests.support import SETTINGS, put_slide, renal

SLOWEST = ("report", "structures", "survival", "statistics", "glomeruli", "tissue_model", "daemon")


def pytest_collection_modifyitems(items):
    """Long files start first, so that neither core is left waiting for the other at the end."""
    places = {f"test_{name}": place for place, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: (places.get(item.path.stem, len(places)), item.path))


@pytest.fixture(scope="session")
def fitted_study(tmp_path_factory):
    """Three synthetic slides, a to c, scored. They are links, so that a copy hashes nothing."""
    archive, root = tmp_path_factory.mktemp("archive"), tmp_path_factory.mktemp("fitted")
    (root / "slides").mkdir()
    (root / "study.toml").write_text(SETTINGS)
    for seed, name in enumerate("abc"):
        put_slide(archive / f"{name}.tif", seed, fibrosis=0.15 + 0.3 * seed)
        (root / "slides" / f"{name}.tif").symlink_to(archive / f"{name}.tif")
    assert renal("run", root) == 0
    return root


@pytest.fixture
def study(fitted_study, tmp_path):
    """A copy of the fitted study to change, in a folder with an awkward name."""
    return shutil.copytree(fitted_study, tmp_path / "it's a [study]", symlinks=True)


@pytest.fixture
def without_figures(monkeypatch):
    """For tests of what is redone and when. Drawing would take an eighth of their time."""
    monkeypatch.setattr("renal_assets.report.drawing.Figures.add", lambda *_: None)
