import numpy as np
import pytest
import timm
import torch

from renal_assets.networks.encoder import standardized
from renal_assets.networks.fine_tuning import FineTuned
from renal_assets.networks.loading import load_network
from renal_assets.networks.saliency import MAPS, Explainer
from renal_assets.networks.training import Head, Trainer

CPU = torch.device("cpu")


@pytest.mark.parametrize(("name", "side"), [("resnet18", 64), ("nasnetalarge", 75)])
def test_the_last_ten_convolutions_learn_from_cached_layers(name, side, tmp_path):
    """On the bare architectures, with random weights."""
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=0).eval().requires_grad_(False)
    images = np.random.default_rng(0).integers(0, 255, (6, 2, side, side, 3), np.uint8)
    batch = standardized(network, torch.from_numpy(images[:, 1]).permute(0, 3, 1, 2))
    before, rows = network(batch), np.arange(6)
    model = FineTuned(network, 10, Head(before, 2, 0))
    inputs = model.cache(images, 6, tmp_path, CPU)
    Trainer(inputs, rows % 2, CPU, seed=0, views=2, batch=6, rate=1e-4).repeat(model, rows, [1e-3])
    trained = {name: torch.from_numpy(array) for name, array in model.trained_weights().items()}
    assert len(trained) == 10
    assert torch.equal(network(batch), before)
    network.load_state_dict(network.state_dict() | trained)
    through_cache = model.eval().tail(*(part.float() for part in inputs(rows, rows * 0 + 1)))
    assert not torch.equal(network(batch), before)
    assert torch.allclose(through_cache, network(batch), rtol=0.02, atol=0.01 * before.abs().max())


def test_saliency_points_at_what_makes_the_class():
    network = load_network("resnet18.tv_in1k")
    plain = np.full((224, 224, 3), (220, 160, 200), np.uint8)
    marked = plain.copy()
    marked[:80, 144:] = (
        np.kron(np.random.default_rng(0).integers(0, 2, (10, 10, 1)), np.ones((8, 8, 3))) * 200
    )
    both = torch.from_numpy(np.array([plain, marked])).permute(0, 3, 1, 2)
    weight = network(standardized(network, both))
    weight = (weight - weight.mean(dim=0)) / 50
    maps = Explainer(
        network,
        lambda images: network.forward_features(standardized(network, images)),
        lambda found: network.forward_head(found) @ weight.T,
        channels=8,
    ).explain(marked, 1)
    for name in MAPS:
        heat = np.abs(maps[name])
        assert heat[:96, 128:].mean() > 3 * heat[128:].mean(), name
