import os
import shutil

import pytest

from renal_assets_tests.support import ONLY_TOY, SETTINGS, TOY_SETTINGS, new_study, renal

# The tests' two workers share two cores, so a thread that spins takes the other's time.
os.environ |= {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "4"}
os.environ["NUMBA_OPT"] = "0"  # on inputs this small, UMAP takes longer to compile than to run

FIRST = (
    "report",
    "review",
    "ui",
    "glomeruli",
    "structures",
    "tissue_model",
    "statistics",
    "failures",
)
FIRST += ("releases", "changes", "models", "cluster", "definitions", "model_transfer", "survival")


def pytest_collection_modifyitems(items):
    """Long files start first, so that neither core is left waiting for the other at the end."""
    places = {f"test_{name}": place for place, name in enumerate(FIRST)}
    items.sort(key=lambda item: (places.get(item.path.stem, len(places)), item.path))


@pytest.fixture(scope="session")
def fitted_study(tmp_path_factory):
    """Three synthetic slides, a to c, with their words."""
    root = new_study(tmp_path_factory.mktemp("fitted"), SETTINGS, slides="abc")
    assert renal("run", root) == 0
    return root


@pytest.fixture(scope="session")
def fitted_toy(tmp_path_factory):
    """The same slides, scored by the toy method alone."""
    root = new_study(tmp_path_factory.mktemp("toy"), TOY_SETTINGS, ONLY_TOY, "abc")
    assert renal("run", root) == 0
    return root


@pytest.fixture
def study(fitted_study, tmp_path):
    """A copy to change, in a folder with an awkward name."""
    return shutil.copytree(fitted_study, tmp_path / "it's a [study]", symlinks=True)


@pytest.fixture
def toy(fitted_toy, tmp_path):
    return shutil.copytree(fitted_toy, tmp_path / "it's a [toy]", symlinks=True)
