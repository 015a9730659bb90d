"""Model folders whose configs say how a network or its input differs, and weights in shards."""

import json

import numpy as np
import pytest
import torch
import transformers
from feature_checks import IMAGENET, SIDE, assert_agree, features_of_pixels, last_words, standardised
from PIL import Image
from safetensors.torch import save_file
from tiny_resnets import noise, resnet, used
from tiny_vits import TIMM_SIZES, class_token_of_timm, of_timm, of_transformers

PIXELS = noise((SIDE, SIDE))
PRETRAINED = {"input_size": [3, 224, 224], "crop_pct": 0.875, "mean": IMAGENET[0], "std": IMAGENET[1]}
EXPORT = ("export", "--load", "model", "--out", "t.onnx")


def write(tacit, name, contents):
    (tacit.folder / "model").mkdir(exist_ok=True)
    (tacit.folder / "model" / name).write_text(json.dumps(contents))


def timm_folder(tacit, net, **config):
    write(tacit, "config.json", {"architecture": "resnet18", "pretrained_cfg": PRETRAINED} | config)
    save_file(net.state_dict(), tacit.folder / "model/model.safetensors")


@pytest.fixture
def net():
    net = resnet()
    net.fc = torch.nn.Identity()
    return net


def resnet_of_transformers(**config):
    torch.manual_seed(0)
    sizes = {"embedding_size": 4, "hidden_sizes": [16, 32, 64, 128]}
    return used(transformers.ResNetModel(transformers.ResNetConfig(**sizes | config)))


def test_each_key_of_timms_config_is_honoured_or_refused_by_name(tacit, net):
    arguments = {"act_layer": "relu", "drop_path_rate": 0.1, "zero_init_last": False, "in_chans": 3, "aa_layer": None}
    timm_folder(tacit, net, model_args=arguments, global_pool="avg", label_names=["a"])
    assert_agree(features_of_pixels(tacit, "model", PIXELS), net(standardised(PIXELS)))
    assert "assumed" not in tacit.run(*EXPORT).stderr

    for place, key, value in [
        ("model_args", "act_layer", "silu"),
        ("model_args", "output_stride", 16),
        ("model_args", "aa_layer", "blur"),
        ("model_args", "norm_layer", "groupnorm"),
        ("model_args", "global_pool", "max"),
        ("model_args", "in_chans", 1),
        ("model_args", "new_in_timm", 1),
        ("pretrained_cfg", "crop_mode", "border"),
        ("pretrained_cfg", "channel_order", "bgr"),
        (None, "global_pool", "catavgmax"),
        (None, "new_in_timm", True),
    ]:
        timm_folder(tacit, net, **{place: {key: value}} if place else {key: value})
        assert f'config.json has "{key}": {json.dumps(value)}, ' in last_words(tacit, *EXPORT)


def test_a_processor_beside_timms_config(tacit, net):
    timm_folder(tacit, net)
    write(tacit, "preprocessor_config.json", {"do_normalize": False, "image_mean": IMAGENET[0]})
    assert_agree(features_of_pixels(tacit, "model", PIXELS), net(standardised(PIXELS, (0, 1))))
    assert "as preprocessor_config.json changes it" in tacit.run(*EXPORT).stderr
    for key in ("do_flip_channel_order", "do_equalize"):
        write(tacit, "preprocessor_config.json", {key: True})
        assert f'preprocessor_config.json has "{key}": true' in last_words(tacit, *EXPORT)


def test_a_grey_vit_keeps_the_heads_of_its_name(tacit):
    net = of_timm("vit_medium_patch16_gap_256", in_chans=1, num_heads=8, global_pool="token", class_token=True,
                  fc_norm=False)  # fmt: skip
    arguments = {key: value for key, value in TIMM_SIZES.items() if key != "num_heads"} | {"in_chans": 1}
    pretrained = {"input_size": [1, 20, 20], "mean": [0.3], "std": [0.2]}
    timm_folder(tacit, net, architecture="deit3_medium_patch16_224", model_args=arguments, pretrained_cfg=pretrained)
    luma = np.stack([np.asarray(Image.fromarray(image).convert("F")) for image in PIXELS])[..., None]
    assert_agree(features_of_pixels(tacit, "model", PIXELS), class_token_of_timm(net, standardised(luma, (0.3, 0.2))))


def test_each_key_of_transformers_config_is_honoured_or_refused_by_name(tacit):
    net = resnet_of_transformers(downsample_in_bottleneck=True)
    net.save_pretrained(tacit.folder / "model")
    write(tacit, "config.json", net.config.to_dict())  # With every default spelt out.
    assert_agree(features_of_pixels(tacit, "model", PIXELS), net(standardised(PIXELS)).pooler_output.flatten(1))

    vit = of_transformers("Dinov2").config.to_dict()
    for config, key, value in [
        (net.config.to_dict(), "hidden_act", "silu"),
        (net.config.to_dict(), "downsample_in_first_stage", True),
        (net.config.to_dict(), "auto_map", {}),
        (vit, "use_rope", True),
        (vit | {"architectures": ["Dinov2Backbone"]}, "apply_layernorm", False),
        ({"model_type": "detr", "backbone": "resnet50"}, "dilation", True),
    ]:
        write(tacit, "config.json", config | {key: value})
        assert f'config.json has "{key}": {json.dumps(value)}, ' in last_words(tacit, *EXPORT)

    write(tacit, "config.json", {"lr": 0.1, "num_classes": 5})
    assert "keys are not read: lr." in tacit.run(*EXPORT).stderr


def test_shards_as_transformers_saves_them(tacit):
    net, folder = resnet_of_transformers(), tacit.folder / "model"
    net.save_pretrained(folder, max_shard_size="200KB")
    expected = net(standardised(PIXELS)).pooler_output.flatten(1)
    assert_agree(features_of_pixels(tacit, "model", PIXELS), expected)

    index = "model.safetensors.index.json"
    places = json.loads((folder / index).read_text())["weight_map"]
    name, shard = next(iter(places.items()))
    (tacit.folder / shard).write_bytes((folder / shard).read_bytes())
    for change, words in [
        ({name: f"../{shard}"}, "not the plain name of a shard"),
        ({name: str(tacit.folder / shard)}, "not the plain name of a shard"),
        ({name: index}, "not the plain name of a shard"),
        ({name: 3}, "must be text"),
        ({name: "gone.safetensors"}, "gone.safetensors, which is missing"),
        ({"more": shard}, "it lacks more"),
    ]:
        write(tacit, index, {"weight_map": places | change})
        assert words in last_words(tacit, *EXPORT)

    (folder / index).unlink()
    places = {name: f"part-{i % 2}.bin" for i, name in enumerate(net.state_dict())}
    for shard in set(places.values()):
        torch.save({k: v for k, v in net.state_dict().items() if places[k] == shard}, folder / shard)
    write(tacit, "pytorch_model.bin.index.json", {"weight_map": places})
    assert_agree(features_of_pixels(tacit, "model", PIXELS), expected)
