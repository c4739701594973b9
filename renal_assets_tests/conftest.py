import shutil

import pytest

from renal_assets_tests.support import SETTINGS, put_slide, renal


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
