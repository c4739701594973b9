import numpy as np
import pytest
import torch

from renal_assets.networks.deeplab import DeepLab
from renal_assets.networks.pixel_training import train

CPU = torch.device("cpu")


def test_a_stopped_training_ends_as_an_undisturbed_one(tmp_path, monkeypatch):
    monkeypatch.setattr("renal_assets.networks.pixel_training._CHECKPOINT_STEPS", 2)
    asked = []

    def batch(step):
        asked.append(step)
        if asked == [0, 1, 2, 3, 0, 1, 2]:
            raise KeyboardInterrupt
        random = np.random.default_rng(step)
        images = random.integers(0, 255, (2, 32, 32, 3), np.uint8)
        return images, random.integers(0, 4, (2, 32, 32, 1), np.uint8)

    def trained(name):
        torch.manual_seed(0)
        train(network := DeepLab((2,)).on(CPU), batch, 4, tmp_path / name)
        return network.arrays()

    whole = trained("whole")
    with pytest.raises(KeyboardInterrupt):
        trained("stopped")
    resumed = trained("stopped")
    assert asked[7:] == [2, 3]
    assert all((whole[name] == resumed[name]).all() for name in whole)
