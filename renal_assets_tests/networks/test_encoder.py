import os
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from renal_assets.networks import cpu_runtime
from renal_assets.networks.batches import Batches
from renal_assets.networks.devices import choose_device
from renal_assets.networks.encoder import TileEncoder
from renal_assets.networks.integer_encoder import IntegerEncoder
from renal_assets.networks.integer_resnet import IntegerResNet, shipped_arrays
from renal_assets.networks.loading import checksum, load_network
from renal_assets.networks.tissue_network import BACKBONE
from renal_assets.networks.transformer import Transformer
from renal_assets_tests.support import small_core

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def network():
    return load_network("resnet18.tv_in1k")


@pytest.fixture(scope="module")
def tiles():
    core = small_core(0)
    return np.stack([core[200:456, x : x + 256] for x in range(100, 1600, 256)])


def as_published(network, tiles, size=None):
    images = torch.from_numpy(tiles).permute(0, 3, 1, 2) / 255
    if size:
        images = torch.nn.functional.interpolate(images, size, mode="bicubic", antialias=True)
    mean, sd = (torch.tensor(network.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    return network((images - mean) / sd).detach()


def lowest_cosine(found, expected):
    return torch.cosine_similarity(torch.from_numpy(found), expected).min()


@pytest.mark.skipif(not cpu_runtime.is_available(), reason="OpenVINO is installed on x86 only")
def test_a_small_image_embeds_alike_whatever_shares_its_batch(network, tiles, monkeypatch):
    encoder, small = TileEncoder(network, CPU, 64), tiles[:, 100:164, :64]
    together = encoder.transform(small)
    assert np.array_equal(together, [encoder.transform(one[None])[0] for one in small])
    monkeypatch.setattr(cpu_runtime, "_SMALL_BATCH", 1)
    alone = TileEncoder(network, CPU, 64).transform(small)
    assert lowest_cosine(together, torch.from_numpy(alone)) >= 0.9999


@pytest.mark.parametrize("runtime", ["openvino", "torch"])
def test_each_fast_path_agrees_with_float32(runtime, network, tiles, monkeypatch):
    if runtime == "torch":
        monkeypatch.setitem(sys.modules, "openvino", None)
    elif not cpu_runtime.is_available():
        pytest.skip("OpenVINO is installed on x86 only")
    before = checksum(network)
    encoder = TileEncoder(network, CPU)
    assert encoder.runtime in (f"{runtime} bfloat16", f"{runtime} float32")
    assert lowest_cosine(encoder.transform(tiles), as_published(network, tiles)) >= 0.999
    assert checksum(network) == before


@pytest.mark.skipif(choose_device() == CPU, reason="this machine has no GPU")
def test_the_accelerator_agrees_with_float32(network, tiles):
    found = TileEncoder(network, choose_device()).transform(tiles)
    assert lowest_cosine(found, as_published(network, tiles)) >= 0.999


def test_a_fixed_size_model_gets_its_own_size_and_normalization(tiles):
    torch.manual_seed(0)
    network = timm.create_model("test_vit", num_classes=0).eval().requires_grad_(False)
    assert network.pretrained_cfg["mean"] == (0.5, 0.5, 0.5)
    found = TileEncoder(network, CPU).transform(tiles)
    assert lowest_cosine(found, as_published(network, tiles, size=160)) >= 0.999


def test_a_name_a_hub_id_and_a_local_file_give_the_same_weights(network, tmp_path):
    save_file(
        timm.create_model("resnet18.tv_in1k", pretrained=True).state_dict(),
        tmp_path / "w.safetensors",
    )
    assert checksum(load_network("resnet18", tmp_path / "w.safetensors")) == checksum(network)
    assert checksum(load_network("hf-hub:timm/resnet18.tv_in1k")) == checksum(network)
    assert checksum(timm.create_model("resnet18", num_classes=0)) != checksum(network)


def test_an_absent_device_is_an_error():
    with pytest.raises(ValueError, match="no cuda:99"):
        choose_device("cuda:99")


def test_embedding_opens_no_socket_and_needs_none_of_the_platform(tmp_path):
    script = """
import sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        print("network:", event)
        raise OSError
sys.addaudithook(refuse)
sys.modules.update(dict.fromkeys(["dagster", "dask", "zarr", "cv2", "duckdb", "sklearn"]))
import timm, torch
from renal_assets.networks.encoder import TileEncoder
TileEncoder(timm.create_model("test_resnet", num_classes=0).eval(), torch.device("cpu"), 64)
print(sys.modules.get("openvino_telemetry"))
"""
    environment = os.environ | {"HOME": str(tmp_path), "CI": "false"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "None\n", done.stderr
    assert not (tmp_path / "intel").exists()


def test_batches_halve_when_memory_runs_out(tiles):
    class Small(torch.nn.Module):
        def forward(self, batch):
            if len(batch) > 1:
                raise torch.OutOfMemoryError
            return batch[:, 0, 0].float()

    batches = Batches(Small(), CPU, 256)
    assert ((batches(tiles) == tiles[:, 0, 0]).all(), batches.size) == (True, 1)


@pytest.fixture(scope="module")
def integers(network):
    return shipped_arrays(network, checksum(network))


@pytest.mark.parametrize("size", [33, 96, 256])
def test_whole_numbers_give_the_same_features_on_every_runtime(size, integers, tiles):
    """Noise and saturated colours drive the sums furthest, and would overflow 8-bit weights."""
    noise = 255 * np.random.default_rng(0).integers(2, size=(2, size, size, 3), dtype=np.uint8)
    images = np.concatenate([tiles[:3, :size, :size], noise, noise[:1] * 0, noise[:1] | 255])
    expected = IntegerResNet(integers)(torch.from_numpy(images)).numpy()
    encoder = IntegerEncoder(integers, device := choose_device(), size)
    is_openvino = device == CPU and cpu_runtime.is_available()
    assert encoder.runtime == ("openvino int8" if is_openvino else "torch int8")
    np.testing.assert_allclose(encoder.transform(images), expected, rtol=1e-5)


def test_whole_numbers_are_close_to_float32_and_only_for_the_calibrated_weights(
    network, integers, tiles
):
    found = IntegerEncoder(integers, CPU).transform(tiles)
    assert lowest_cosine(found, as_published(network, tiles)) >= 0.995
    assert max(np.abs(own).max() for name, own in integers.items() if "weight" in name) == 63
    other = timm.create_model("resnet18", num_classes=0)
    assert shipped_arrays(other, checksum(other)) == {}


def test_the_tissue_models_transformer_is_timms():
    torch.manual_seed(0)
    theirs = timm.create_model(BACKBONE, num_classes=0, depth=2, init_values=0.5).eval()
    (ours := Transformer(384, 2, 14, 37)).load_state_dict(theirs.state_dict())
    tokens = torch.randn(2, 50, 384)
    assert torch.equal(ours.norm(ours.blocks(tokens)), theirs.norm(theirs.blocks(tokens)))
