"""reference/bic-iris.csv is the BIC table of R's mclust 6.0.0."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_iris

from renal_assets.clustering import ModelBasedClustering
from renal_assets.clustering.covariances import FAMILIES, parameter_count
from renal_assets_tests.support import shared

IRIS = load_iris().data


def assert_as_good_as(mclust_file, ours):
    theirs = pd.read_csv(mclust_file, index_col="G")
    assert list(ours.loc[1]) == pytest.approx(list(theirs.loc[1]), abs=0.01)
    assert (ours >= theirs - 2).sum(axis=None) >= 0.9 * theirs.notna().sum(axis=None)
    assert ours.max(axis=None) >= theirs.max(axis=None) - 1e-6


def test_iris():
    model = ModelBasedClustering(9).fit(IRIS)
    assert (model.family_, model.n_components_) == ("VEV", 2)
    assert model.bic_.loc[2, "VEV"] == pytest.approx(-561.7285, abs=0.01)
    assert_as_good_as(Path(__file__).parent / "reference" / "bic-iris.csv", model.bic_)
    assert clone(model).fit(IRIS).bic_.equals(model.bic_)


def test_real_glomeruli():
    points = pd.read_csv(shared("reference/glomeruli-umap.csv"))
    assert_as_good_as(
        shared("reference/bic-glomeruli-umap.csv"), ModelBasedClustering().fit(points).bic_
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_the_bic_is_that_of_a_mixture_that_keeps_its_constraints(family):
    model = ModelBasedClustering([3], [family]).fit(IRIS)
    parts = zip(model.weights_, model.means_, model.covariances_, strict=True)
    densities = np.array([w * stats.multivariate_normal(m, c).pdf(IRIS) for w, m, c in parts]).T
    bic = 2 * np.log(densities.sum(axis=1)).sum() - parameter_count(family, 3, 4) * np.log(150)
    assert model.bic_.loc[3, family] == pytest.approx(bic)
    assert model.predict_proba(IRIS) == pytest.approx(densities / densities.sum(1, keepdims=True))
    first, second, _ = model.covariances_
    volumes = np.linalg.det(model.covariances_) ** 0.25
    shapes = np.linalg.eigvalsh(model.covariances_) / volumes[:, None]
    assert np.allclose(volumes, volumes[0]) == (family[0] == "E")
    assert np.allclose(shapes, shapes[0]) == (family[1] != "V")
    assert np.allclose(first @ second, second @ first) == (family[2] != "V")
    assert np.allclose(first, np.diag(np.diag(first))) == (family[2] == "I")


def test_points_that_are_all_alike():
    with pytest.raises(ValueError, match="too few different points"):
        ModelBasedClustering(3).fit(np.ones((20, 2)))
