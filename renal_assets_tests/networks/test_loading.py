import json
import os

import pytest
import timm
import torch
from huggingface_hub import errors
from safetensors.torch import load_file, save_file

from renal_assets.networks import hub
from renal_assets.networks.encoder import input_size, standardized
from renal_assets.networks.loading import checksum, load_network
from renal_assets.networks.registry import CARDS, Loading
from renal_assets_tests.support import small_core

TINY = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 3}
# Width, depth, patch, the MLP's two sides, registers, positions; and millions of weights, features.
PUBLISHED = {
    "uni": ((1024, 24, 16, 4096, 4096, 0, 197), 303, 1024),
    "uni2-h": ((1536, 24, 14, 8192, 4096, 8, 256), 681, 1536),
    "virchow2": ((1280, 32, 14, 6832, 3416, 4, 261), 631, 2560),
    "h-optimus-0": ((1536, 40, 14, 8192, 4096, 4, 256), 1135, 1536),
    "prov-gigapath": ((1536, 40, 16, 8192, 4096, 0, 197), 1135, 1536),
}


@pytest.fixture(scope="module")
def images():
    core = torch.from_numpy(small_core(0)).permute(2, 0, 1).float()
    return torch.stack([core[:, 200:424, x : x + 224] for x in (300, 900)])


def agreement(network, images, expected):
    return torch.cosine_similarity(network(standardized(network, images)), expected).min()


def test_dinov2_matches_its_reference_in_both_formats(images):
    from transformers import Dinov2Model

    reference = Dinov2Model.from_pretrained("facebook/dinov2-small")
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        expected = reference((images / 255 - mean) / std).pooler_output
    network = load_network("hf-hub:facebook/dinov2-small")
    assert agreement(network, images, expected) > 0.9999
    by_timm = load_network("vit_small_patch14_dinov2.lvd142m", loading=Loading(size=224))
    assert agreement(by_timm, images, expected) > 0.9999
    file = hub.fetch("vit_small_patch14_dinov2.lvd142m", *hub.WEIGHTS)
    assert checksum(load_network("dinov2-small", file)) == checksum(network)


def saved_by_transformers(folder, kind, **config):
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **TINY, **config)
    ).eval()
    for weight in model.requires_grad_(False).parameters():
        weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model, folder / "model.safetensors"


def test_phikon_and_midnight_pool_as_their_cards_say(images, tmp_path):
    vit, file = saved_by_transformers(tmp_path / "vit", "vit", intermediate_size=100)
    network = load_network("phikon", file)
    tokens = vit(standardized(network, images)).last_hidden_state
    assert agreement(network, images, tokens[:, 0]) > 0.99999
    with pytest.raises(ValueError, match=r"Give its size, mean, std, pooling under \[encoder\]"):
        load_network("hf-hub:some/other", file)

    dino, file = saved_by_transformers(tmp_path, "dinov2", use_swiglu_ffn=True, image_size=518)
    tokens = dino(images / 127.5 - 1).last_hidden_state
    both = torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)
    assert agreement(load_network("midnight", file), images, both) > 0.99999
    stated = Loading(224, (0.5,) * 3, (0.5,) * 3, "class+mean")
    assert agreement(load_network("hf-hub:some/other", file, stated), images, both) > 0.99999

    file.with_name("config.json").write_text(json.dumps({"model_type": "resnet"}))
    with pytest.raises(ValueError, match=r"only vit and dinov2 .* this is resnet"):
        load_network("hf-hub:some/other", file, stated)


def random_weights(width, depth, patch, inner, outer, registers, positions):
    """Each tensor repeats one random row, so that a billion weights make a small file."""
    layers = {"patch_embed.proj": (width, 3, patch, patch), "norm": (width,)}
    shapes = {"cls_token": (1, 1, width), "pos_embed": (1, positions, width)}
    shapes |= {"reg_token": (1, registers, width)} if registers else {}
    block = {"norm1": (width,), "attn.qkv": (3 * width, width), "attn.proj": (width, width)}
    block |= {"norm2": (width,), "mlp.fc1": (inner, width), "mlp.fc2": (width, outer)}
    for index in range(depth):
        layers |= {f"blocks.{index}.{name}": shape for name, shape in block.items()}
        shapes |= {f"blocks.{index}.ls{which}.gamma": (width,) for which in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = torch.Generator().manual_seed(0)
    return {k: torch.randn(s[-1], generator=generator).expand(s) for k, s in shapes.items()}


@pytest.mark.parametrize("name", [name for name, card in CARDS.items() if card.gated])
def test_a_gated_architecture_takes_exactly_its_own_weights(name, tmp_path):
    shape, millions, features = PUBLISHED[name]
    weights, file = random_weights(*shape), tmp_path / "pytorch_model.bin"
    torch.save(weights, file)
    network = load_network(f"hf-hub:{CARDS[name].repository}", file)
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6) == millions
    assert torch.equal(network.blocks[3].ls1.gamma, weights["blocks.3.ls1.gamma"])
    assert input_size(network, 256) == 224
    assert network.to("meta")(torch.empty(1, 3, 224, 224, device="meta")).shape == (1, features)
    torch.save(weights | {"stray": weights.pop("blocks.3.ls1.gamma")}, file.with_suffix(".pt"))
    with pytest.raises(ValueError, match=r"1 missing, such as blocks.3.ls1.gamma; 1 unexpected"):
        load_network(name, file.with_suffix(".pt"))


def test_weights_of_another_shape_of_network_are_refused(tmp_path):
    file = tmp_path / "w.safetensors"
    save_file(timm.create_model("test_vit", init_values=0.1).state_dict(), file)
    with pytest.raises(ValueError, match=r"unexpected, such as blocks.0.ls1.gamma"):
        load_network("test_vit", file)
    scaled = Loading(arguments={"init_values": 1e-5})
    assert load_network("test_vit", file, scaled).blocks[0].ls1.gamma[0] == pytest.approx(0.1)
    with pytest.raises(ValueError, match=r"misshapen, such as patch_embed.proj.weight"):
        load_network("test_vit", file, Loading(arguments=scaled.arguments | {"patch_size": 8}))
    with pytest.raises(ValueError, match="patches of 16 px do not divide a size of 100"):
        load_network("test_vit", file, Loading(size=100))
    with pytest.raises(ValueError, match=r"missing, such as bn1.bias"):
        load_network("resnet18", file)


def test_local_weights_win_beside_a_hub_id_and_their_handling_is_pinned(tmp_path):
    name = "hf-hub:timm/resnet18.tv_in1k"
    weights = load_file(hub.fetch(name, *hub.WEIGHTS))
    torch.save(weights | {"bn1.bias": torch.ones(64)}, file := tmp_path / "w.bin")
    assert load_network(name, file).bn1.bias.tolist() == [1] * 64
    grey = load_network(name, file, Loading(mean=(0.5, 0.5, 0.5)))
    assert standardized(grey, torch.full((1, 3, 1, 1), 127.5)).abs().max() == 0
    assert checksum(grey) != checksum(load_network(name, file))
    with pytest.raises(ValueError, match="only for a plain vision transformer"):
        load_network(name, file, Loading(pooling="class"))


def test_tiles_that_the_patches_do_not_divide_are_resized():
    network = timm.create_model("test_vit", num_classes=0, dynamic_img_size=True).eval()
    network.pretrained_cfg["fixed_input_size"] = False
    assert (input_size(network, 64), input_size(network, 70)) == (64, 160)


def test_a_file_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"conv1.weight": Trap()}, tmp_path / "w.bin")
    with pytest.raises(ValueError, match="holds more than named tensors"):
        load_network("resnet18", tmp_path / "w.bin")
    assert not (tmp_path / "sprung").exists()


def test_a_gated_model_says_how_to_get_access(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(hub.NotFetchedError, match=r"MahmoodLab/UNI, .* `hf auth login`") as raised:
        load_network("UNI")
    assert isinstance(raised.value.__cause__, errors.LocalEntryNotFoundError)
