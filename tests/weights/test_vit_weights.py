"""Vision Transformers in and out, against the libraries that they come from and go to."""

import argparse
import json
import pathlib
import re

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
from feature_checks import IMAGENET, assert_agree, features_of_pixels, last_words, onnx_session, standardised
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from tiny_vits import (
    DIM,
    PATCH,
    STORED,
    TIMM_SIZES,
    class_token_of_timm,
    class_token_of_transformers,
    drawn,
    of_timm,
    of_transformers,
)

SIGNED = (0.5,) * 3, (0.5,) * 3
SIZES = (12, 12), (32, 16)  # The grid shrinks, and then grows one way and shrinks the other.


def noise(size):
    return np.random.default_rng(0).integers(0, 256, (3, *size, 3), np.uint8)


def check(tacit, load, network, statistics=IMAGENET, flags=(), sizes=SIZES):
    for size in sizes:
        pixels = noise(size)
        assert_agree(features_of_pixels(tacit, load, pixels, *flags), network(standardised(pixels, statistics)))


def recorded(tacit, load, *flags):
    """The settings of the model that tacit takes these weights for."""
    tacit.run("export", "--load", load, "--out", "seen.safetensors", *flags)
    with safe_open(tacit.folder / "seen.safetensors", "pt") as file:
        return {key.removeprefix("setting."): value for key, value in file.metadata().items()}


def refusal(tacit, load, *flags):
    return last_words(tacit, "export", "--load", load, "--out", "no.onnx", *flags)


# ---- transformers ----


@pytest.mark.parametrize(
    ("kind", "model", "config"),
    [
        ("ViT", "Model", {}),
        ("ViT", "ForImageClassification", {"num_attention_heads": 8, "layer_norm_eps": 0.1, "qkv_bias": False}),
        ("Dinov2", "Model", {}),
        ("Dinov2", "ForImageClassification", {"use_swiglu_ffn": True, "num_attention_heads": 4}),
        ("Dinov2WithRegisters", "Model", {"num_register_tokens": 3}),
    ],
)
def test_a_folder_of_transformers(tacit, kind, model, config):
    net = of_transformers(kind, model, **config)
    net.save_pretrained(tacit.folder / "model")
    check(tacit, "model", lambda x: class_token_of_transformers(net, x), SIGNED if kind == "ViT" else IMAGENET)


@pytest.mark.parametrize(
    ("kind", "config"), [("ViT", {}), ("Dinov2", {"use_swiglu_ffn": True}), ("Dinov2WithRegisters", {})]
)
def test_the_state_dict_of_transformers_without_its_config(tacit, kind, config):
    net = of_transformers(kind, **config)
    torch.save(net.state_dict(), tacit.folder / "w.pth")
    check(tacit, "w.pth", lambda x: class_token_of_transformers(net, x), SIGNED if kind == "ViT" else IMAGENET)
    assert ("epsilon=1e-12" in recorded(tacit, "w.pth")["arch-options"]) == (kind == "ViT")


# ---- timm and torchvision ----


def save_timm_folder(tacit, net, **arguments):
    timm.models._hub.save_for_hf(
        net, tacit.folder / "model", model_args=TIMM_SIZES | arguments, safe_serialization=True
    )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("vit_small_patch16_224", {"num_heads": 4, "img_size": (24, 16)}),
        ("vit_small_patch16_224", {"reg_tokens": 2}),  # Its registers have positions.
        ("vit_small_patch14_dinov2", {}),
        ("vit_small_patch14_reg4_dinov2", {}),  # Its class token has none.
        ("vit_giant_patch14_dinov2", {}),
        ("deit3_small_patch16_224", {}),
    ],
)
def test_a_folder_of_timm(tacit, name, arguments):
    net = of_timm(name, **arguments)
    save_timm_folder(tacit, net, **arguments)
    check(tacit, "model", lambda x: class_token_of_timm(net, x), [net.pretrained_cfg[key] for key in ("mean", "std")])


@pytest.mark.parametrize(
    ("name", "statistics"), [("vit_small_patch16_224", SIGNED), ("vit_small_patch14_reg4_dinov2", IMAGENET)]
)
def test_the_state_dict_of_timm_in_half_precision(tacit, name, statistics):
    net = of_timm(name).half()
    save_file(net.state_dict(), tacit.folder / "w.safetensors")
    check(tacit, "w.safetensors", lambda x: class_token_of_timm(net.float(), x), statistics)


@pytest.mark.parametrize("spelling", [("0", "3"), ("linear_1", "linear_2")])
def test_torchvision(tacit, spelling):
    net = drawn(torchvision.models.VisionTransformer(STORED, PATCH, 2, 2, DIM, 96))
    names = {".mlp.0.": f".mlp.{spelling[0]}.", ".mlp.3.": f".mlp.{spelling[1]}."}
    state = {re.sub(r"\.mlp\.\d\.", lambda m: names[m[0]], key): value for key, value in net.state_dict().items()}
    torch.save(state, tacit.folder / "w.pth")
    net.heads = torch.nn.Identity()
    check(tacit, "w.pth", net, sizes=[(STORED, STORED)])  # It runs at no other.


# ---- dino, dinov2 and moco-v3, whose blocks are timm's ----


def with_offset_positions(net, images):
    """The class token, with positions that are scaled as if to a tenth of a patch more."""
    side = STORED // PATCH
    stored = net.pos_embed[:, 1:].reshape(1, side, side, DIM).permute(0, 3, 1, 2)
    factors = [(pixels // PATCH + 0.1) / side for pixels in images.shape[2:]]
    patches = net.patch_embed.proj(images) + F.interpolate(stored, scale_factor=factors, mode="bicubic")
    first = (net.cls_token + net.pos_embed[:, :1]).expand(len(images), -1, -1)
    return net.norm(net.blocks(torch.cat([first, patches.flatten(2).transpose(1, 2)], 1)))[:, 0]


def under(prefix, state, factor=1):
    return {prefix + name: factor * tensor for name, tensor in state.items()}


@pytest.mark.parametrize("zipped", [True, False])
def test_dino_as_released_and_the_teacher_of_its_training(tacit, zipped):
    net = of_timm(num_classes=0)
    state, head = net.state_dict(), {"head.mlp.0.weight": torch.ones(4, DIM)}
    training = {
        "student": under("module.backbone.", state, 2) | under("module.", head),
        "teacher": under("backbone.", state) | head,
        "args": argparse.Namespace(arch="vit_small", output=pathlib.PosixPath("out"), type=torch.float16),
        "dino_loss": {"center": torch.zeros(1, 4)},
    }
    for contents in (state, training):
        torch.save(contents, tacit.folder / "w.pth", _use_new_zipfile_serialization=zipped)
        check(tacit, "w.pth", lambda x: with_offset_positions(net, x))
    assert (
        "left out: dino_loss, student, teacher.head" in tacit.run("export", "--load", "w.pth", "--out", "t.onnx").stderr
    )


def as_dinov2(net, chunked):
    state = {"mask_token": torch.ones(1, DIM)}
    for name, tensor in net.state_dict().items():
        name = name.replace("reg_token", "register_tokens")
        if isinstance(net.blocks[0].mlp, timm.layers.GluMlp):
            name = name.replace("fc1", "w12").replace("fc2", "w3")
        state[re.sub(r"^blocks\.(\d)", r"blocks.\1.\1", name) if chunked else name] = tensor
    return state


def test_dinov2_as_released_and_the_teacher_of_its_training(tacit):
    net = of_timm("vit_small_patch14_dinov2")
    torch.save(as_dinov2(net, chunked=False), tacit.folder / "w.pth")
    check(tacit, "w.pth", lambda x: with_offset_positions(net, x))

    net = of_timm("vit_giant_patch14_reg4_dinov2")
    state = as_dinov2(net, chunked=True)
    state["pos_embed"] = torch.cat([state["cls_token"] / 4, state["pos_embed"]], 1)
    state["cls_token"] = state["cls_token"] * 0.75
    both = under("student.backbone.", state, 2) | under("teacher.backbone.", state)
    torch.save({"model": both | {"teacher.dino_head.mlp.0.bias": torch.ones(4)}}, tacit.folder / "w.pth")
    check(tacit, "w.pth", lambda x: class_token_of_timm(net, x))


def test_moco_v3s_small_vit_has_twelve_heads(tacit):
    net = of_timm(embed_dim=384, num_heads=12, depth=1, mlp_ratio=0.25)
    state = under("module.base_encoder.", net.state_dict()) | under("module.momentum_encoder.", net.state_dict(), 2)
    torch.save({"state_dict": state}, tacit.folder / "w.pth")
    check(tacit, "w.pth", lambda x: class_token_of_timm(net, x), sizes=SIZES[:1])


# ---- Corrections, and new runs ----


def test_arch_options_correct_what_no_tensor_tells(tacit):
    net = of_timm(num_classes=0, num_heads=8)
    torch.save(net.state_dict(), tacit.folder / "w.pth")
    assert "read as dino's: heads=2" in tacit.run("export", "--load", "w.pth", "--out", "t.onnx").stderr
    check(
        tacit, "w.pth", lambda x: class_token_of_timm(net, x), flags=("--arch-options", "heads=8,resizing=antialiased")
    )
    assert "depth=1, which the weights do not fit" in refusal(tacit, "w.pth", "--arch-options", "depth=1")
    assert "heads must share" in refusal(tacit, "w.pth", "--arch-options", "heads=7")
    assert "Give --image-size 4 or more" in refusal(tacit, "w.pth", "--image-size", "3x8")


def test_a_run_keeps_the_corrected_model_and_its_preprocessing(tacit, stripes):
    net = of_timm(num_classes=0, num_heads=8)
    torch.save(net.state_dict(), tacit.folder / "w.pth")
    command = (
        "simclr",
        "--data",
        stripes,
        "--image-size",
        12,
        "--batch",
        8,
        "--lr",
        0,
        "--no-score",
        "--device",
        "cpu",
    )
    start = ("--init", "w.pth", "--arch-options", "heads=8,resizing=antialiased", "--resize-options", "crop=0.75")
    tacit.run(*command, *start, "--logdir", "run", "--max-steps", 1)
    check(tacit, "run", lambda x: class_token_of_timm(net, x))
    assert recorded(tacit, "run")["resize-options"] == "filter=bicubic,crop=0.75,rounding=even,aspect=kept"
    assert "stem" not in json.loads((tacit.folder / "run/config.json").read_text())

    for steps, again in enumerate([(*command, *start), command, ("simclr", "--config", "run/config.json")], 1):
        assert f"resumed at step {steps}" in tacit.run(*again, "--logdir", "run", "--max-steps", steps + 1).stderr
    assert "--stem means nothing" in last_words(tacit, *command, *start, "--stem", "small")
    assert "this ResNet lacks" in tacit.refusal(*command, "--arch", "resnet18", "--arch-options", "heads=2")


# ---- Refusals ----


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("vit_base_patch16_clip_quickgelu_224", {}, "norm_pre.bias shows that it has a norm before its first block"),
        ("deit_tiny_distilled_patch16_224", {}, "a distillation token"),
        ("vit_small_patch16_224", {"global_pool": "avg"}, "average pooling"),
        ("vit_small_patch16_224", {"qk_norm": True}, "normalised queries and keys"),
        ("vit_small_patch16_224", {"scale_mlp_norm": True}, "also has blocks.0.mlp.norm.bias"),
        ("vit_small_patch16_224", {"final_norm": False}, "norm.weight is missing"),
        ("vit_base_patch16_siglip_224", {}, "attention pooling"),
        ("vit_medium_patch16_gap_256", {}, "it has no cls_token"),
        ("vit_small_patch16_dinov3", {}, "it has no pos_embed"),
    ],
)
def test_a_variant_is_refused_by_its_config_and_by_its_tensors(tacit, name, arguments, words):
    save_timm_folder(tacit, of_timm(name, **arguments), **arguments)
    assert f'config.json has "{next(iter(arguments), "architecture")}": ' in refusal(tacit, "model")
    (tacit.folder / "model/config.json").unlink()
    assert words in refusal(tacit, "model")


def test_a_config_of_transformers_is_honoured_or_refused_by_name(tacit):
    of_transformers("Dinov2").save_pretrained(tacit.folder / "model")
    path = tacit.folder / "model/config.json"
    config = json.loads(path.read_text())
    for key, value in [
        ("hidden_act", "quick_gelu"),
        ("hidden_act", "gelu_pytorch_tanh"),
        ("num_channels", 1),
        ("layer_norm_eps", "small"),
        ("num_attention_heads", 0),
        ("model_type", "dinov3_vit"),
        ("model_type", "deit"),
        ("model_type", "clip"),
    ]:
        path.write_text(json.dumps(config | {key: value}))
        assert f'config.json has "{key}": {json.dumps(value)}, ' in refusal(tacit, "model")
    path.write_text(json.dumps(config | {"num_hidden_layers": 3}))
    assert "blocks.2.norm1.weight is missing" in refusal(tacit, "model")


def test_a_wrong_tensor_is_named(tacit):
    state = of_transformers("Dinov2").state_dict()
    key = next(name for name in state if re.search(r"1\..*(k_proj|key)\.weight", name))
    for change, words in [
        ({key: None}, "it has no blocks.1.attn.k.weight"),
        ({key: torch.ones(2, DIM)}, f"{key} has the shape [2, 128] and not [128, 128]"),
        ({"layernorm.bias": torch.ones(3)}, "layernorm.bias has the shape [3] and not [128]"),
        ({"embeddings.cls_token": torch.ones(DIM)}, "embeddings.cls_token has the shape [128]"),
        ({"embeddings.position_embeddings": torch.ones(1, 23, DIM)}, "23 positions, which make no square grid"),
        ({"layernorm.bias": torch.full([DIM], torch.inf)}, "layernorm.bias is not finite"),
        ({"adapter.weight": torch.ones(1)}, "also has adapter.weight"),
        (under("other.", state, 2), "several ViTs"),
    ]:
        save_file({k: v for k, v in (state | change).items() if v is not None}, tacit.folder / "bad")
        assert words in refusal(tacit, "bad")


# ---- Export ----


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("vit_small_patch16_224", {"num_classes": 0, "num_heads": 4, "img_size": (24, 16)}),
        ("vit_small_patch14_reg4_dinov2", {}),
        ("vit_giant_patch14_dinov2", {}),
    ],
)
def test_timm_takes_an_export_strictly(tacit, name, arguments):
    net = of_timm(name, **arguments)
    save_timm_folder(tacit, net, **arguments)
    done = tacit.run("export", "--load", "model", "--out", "t.safetensors")
    assert "differ" not in done.stderr
    exported = load_file(tacit.folder / "t.safetensors")
    torch.testing.assert_close(exported, dict(net.state_dict()), rtol=0, atol=0)

    with safe_open(tacit.folder / "t.safetensors", "pt") as file:
        made = timm.create_model(**json.loads(file.metadata()["timm.create_model"]))
    made.load_state_dict(exported, strict=True)
    check(tacit, "t.safetensors", made.eval().requires_grad_(False), [net.pretrained_cfg[k] for k in ("mean", "std")])


@pytest.mark.parametrize(
    ("kind", "config"),
    [("ViT", {"layer_norm_eps": 0.1}), ("Dinov2", {"use_swiglu_ffn": True}), ("Dinov2WithRegisters", {})],
)
def test_onnx_takes_any_batch_and_both_exports_import_again(tacit, kind, config):
    net = of_transformers(kind, **config)
    net.save_pretrained(tacit.folder / "model")
    statistics, size = SIGNED if kind == "ViT" else IMAGENET, (34, 17)  # Some pixels fill no patch.
    tacit.run("export", "--load", "model", "--out", "t.onnx", "--image-size", "{}x{}".format(*size))
    session, images = onnx_session(tacit), standardised(noise(size), statistics)
    for count in (2, 3):
        ours = session.run(["features"], {"images": images[:count].numpy()})[0]
        assert_agree(ours, class_token_of_transformers(net, images[:count]))

    done = tacit.run("export", "--load", "t.onnx", "--out", "t.safetensors")
    assert ("by another rule" in done.stderr) == (kind != "Dinov2WithRegisters")
    for load in ("t.onnx", "t.safetensors"):
        check(tacit, load, lambda x: class_token_of_transformers(net, x), statistics, sizes=SIZES[:1])
        assert recorded(tacit, load) == recorded(tacit, "model", "--image-size", "{}x{}".format(*size))
    assert "use timm or onnx" in refusal(tacit, "model", "--format", "torchvision")
