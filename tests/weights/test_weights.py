"""Weights that move in and out, against the features that PyTorch and onnxruntime compute from them."""

import argparse
import copy
import json
import os
import pickle
import re
import struct
import zipfile

import numpy as np
import pytest
import torch
import torchvision
from feature_checks import SIDE, assert_agree, embedding, features, onnx_session, standardised
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from test_paws_against_pytorch import wide_resnet
from tiny_resnets import CIFAR, noise, prefixed, resnet, used
from torch import nn
from torchvision.models.resnet import BasicBlock, Bottleneck


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


@pytest.fixture
def pixels(tmp_path):
    """Three images in images/, which no resampling touches at their own size."""
    pixels = noise((SIDE, SIDE))
    (tmp_path / "images").mkdir()
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"images/{i}.png")
    return pixels


def trunk_of(net):
    net = copy.deepcopy(net)
    net.fc = nn.Identity()
    return net


def hugging_face_name(name):
    kinds = {
        "conv": "convolution",
        "bn": "normalization",
        "downsample.0": "convolution",
        "downsample.1": "normalization",
    }
    if stem := re.fullmatch(r"(conv|bn)1\.(.*)", name):
        return f"resnet.embedder.embedder.{kinds[stem[1]]}.{stem[2]}"
    if inner := re.fullmatch(r"layer(\d)\.(\d+)\.(conv|bn|downsample\.\d)(\d?)\.(.*)", name):
        stage, block, kind, index, field = inner.groups()
        layer = f"layer.{int(index) - 1}" if index else "shortcut"
        return f"resnet.encoder.stages.{int(stage) - 1}.layers.{block}.{layer}.{kinds[kind]}.{field}"
    return name.replace("fc.", "classifier.1.")


def tensorflow_arrays(net):
    """As moco.tensorflow releases a network with its v2 head."""
    norm = {"weight": "gamma", "bias": "beta", "running_mean": "mean/EMA", "running_var": "variance/EMA"}
    arrays = {}
    for name, layer in net.named_modules():
        name = re.sub(r"^layer(\d)\.(\d+)\.", lambda m: f"group{int(m[1]) - 1}/block{m[2]}/", name)
        name = {"conv1": "conv0", "bn1": "bn0"}.get(name, name)
        name = re.sub(r"bn(\d)", r"conv\1_bn", name)
        name = name.replace("downsample.0", "convshortcut").replace("downsample.1", "convshortcut_bn")
        if isinstance(layer, nn.Conv2d):
            arrays[f"{name}/W"] = layer.weight.permute(2, 3, 1, 0).contiguous()
        elif isinstance(layer, nn.BatchNorm2d):
            layer.eps = 1.001e-5
            arrays |= {f"{name}/{theirs}": getattr(layer, ours) for ours, theirs in norm.items()}
        elif isinstance(layer, nn.Linear):
            name = f"linear{int(name[-1]) // 2}_{layer.out_features}"
            arrays |= {f"{name}/W": layer.weight.T, f"{name}/b": layer.bias}  # This W is saved column by column.
    return {name: tensor.detach().numpy() for name, tensor in arrays.items()}


# ---- Import ----


@pytest.mark.parametrize("zipped", [True, False])
def test_torch_files_with_strided_views_of_one_storage(tacit, pixels, zipped):
    net = resnet(Bottleneck).to(memory_format=torch.channels_last)
    state = net.state_dict(keep_vars=True)
    vectors = [name for name, tensor in state.items() if tensor.shape == (16,)]
    state.update(zip(vectors, torch.stack([state[name] for name in vectors], 1).double().T, strict=True))
    torch.save(state, tacit.folder / "weights", _use_new_zipfile_serialization=zipped)
    assert_agree(features(tacit, "weights"), trunk_of(net)(standardised(pixels)))


def test_a_moco_checkpoint_gives_its_query_encoder_and_head_on_two_ranks(tacit, pixels):
    query, key = resnet(), used(resnet())
    state = prefixed("module.encoder_k.", key) | prefixed("module.encoder_q.", query)
    state |= {"module.queue": torch.randn(128, 8), "module.queue_ptr": torch.zeros(1, dtype=torch.long)}
    optimizer = {"state": {0: {"momentum_buffer": torch.ones(3)}}, "param_groups": [{"lr": 0.03, "params": [0]}]}
    checkpoint = {"epoch": 200, "arch": "resnet18", "state_dict": state, "optimizer": optimizer}
    torch.save(checkpoint, tacit.folder / "moco.pth.tar", _use_new_zipfile_serialization=False)
    assert_agree(features(tacit, "moco.pth.tar", "--features", "head", ranks=2), query(standardised(pixels)))


def test_a_suncet_checkpoint_gives_its_wide_resnet_and_head(tacit, pixels):
    torch.manual_seed(0)
    trunk, head = used(wide_resnet(0.1)), nn.Sequential()
    for i, width in enumerate((32, 32, 16), 1):
        head.add_module(f"fc{i}", nn.Linear(32, width))
        if i < 3:
            head.add_module(f"bn{i}", nn.BatchNorm1d(width))
            head.add_module(f"relu{i}", nn.ReLU())
    state = prefixed("module.", trunk) | prefixed("module.fc.", used(head, [32]))
    torch.save({"encoder": state, "loss": np.float64(1.5), "amp": {}}, tacit.folder / "paws.pth.tar", pickle_protocol=4)
    pooled = trunk(standardised(pixels, CIFAR))
    assert_agree(features(tacit, "paws.pth.tar"), pooled)
    assert_agree(features(tacit, "paws.pth.tar", "--features", "head"), head(pooled))


def test_finetune_keeps_a_hidden_layer_that_comes_without_the_rest_of_its_head(tacit, stripes):
    head = nn.ModuleDict({"fc1": nn.Linear(32, 32), "bn1": nn.BatchNorm1d(32), "fc2": nn.Linear(32, 5)})
    save_file(wide_resnet(0.1).state_dict() | prefixed("fc.", head), tacit.folder / "w.safetensors")
    flags = ("--data", stripes, "--image-size", 16, "--device", "cpu", "--max-steps", 1, "--no-score")
    tacit.run("finetune", "--load", "w.safetensors", *flags, "--logdir", "run")
    assert torch.equal(load_file(tacit.folder / "run/latest.safetensors")["encoder.fc.fc1.weight"], head.fc1.weight)


@pytest.mark.parametrize("save, suffix", [(np.savez, ""), (np.savez_compressed, ":0")])
def test_a_bgr_npz(tacit, pixels, save, suffix):
    net = resnet(Bottleneck)
    net.fc = nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 32))
    arrays = tensorflow_arrays(net)
    arrays |= {f"momentum_encoder/{name}": 0 * array for name, array in arrays.items()} | {"global_step": np.int64(9)}
    save(tacit.folder / "moco.npz", **{name + suffix: array for name, array in arrays.items()})
    bgr = standardised(pixels).flip(1)
    assert_agree(features(tacit, "moco.npz"), trunk_of(net)(bgr))
    assert_agree(features(tacit, "moco.npz", "--features", "head"), net(bgr))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_hugging_face_folder(tacit, pixels, dtype):
    net = resnet().to(dtype)
    (tacit.folder / "model").mkdir()
    save_file({hugging_face_name(k): v for k, v in net.state_dict().items()}, tacit.folder / "model/model.safetensors")
    assert_agree(features(tacit, "model"), trunk_of(net).float()(standardised(pixels)))

    for config in ({"downsample_in_bottleneck": True}, {"architecture": "resnetblur18"}):
        (tacit.folder / "model/config.json").write_text(json.dumps(config))
        assert next(iter(config)) in tacit.refusal(*embedding("model"))


def test_init_takes_the_model_from_the_weights(tacit, stripes):
    net = resnet()
    torch.save(net.state_dict(), tacit.folder / "w.pth")
    flags = ("--image-size", 16, "--batch", 16, "--lr", 0, "--max-steps", 1, "--no-score", "--device", "cpu")
    tacit.run("moco", "--data", stripes, "--init", "w.pth", "--logdir", "run", *flags, "--threads", 1)
    config = json.loads((tacit.folder / "run/config.json").read_text())
    assert (config["arch"], config["width"], config["stem"]) == ("resnet18", 0.0625, "large")
    saved = load_file(tacit.folder / "run/latest.safetensors")
    for name, tensor in net.named_parameters():
        assert torch.equal(saved[f"encoder.{name}"], tensor) and torch.equal(saved[f"key_encoder.{name}"], tensor)


# ---- Export ----


def test_a_run_loads_into_torchvision_without_its_classifier(tacit, pixels):
    model = ("--arch", "resnet18", "--stem", "large", "--image-size", SIDE, "--device", "cpu", "--threads", 1)
    tacit.run("moco", "--data", "images", "--batch", 2, "--queue", 2, "--max-steps", 1, "--logdir", "run", "--lr", 1e-4,
              "--bn-groups", 1, *model)  # fmt: skip
    assert tacit.json("export", "--load", "run", "--format", "torchvision", "--out", "t.safetensors")["features"] == 512
    net = torchvision.models.resnet18()
    missing, unexpected = net.load_state_dict(load_file(tacit.folder / "t.safetensors"), strict=False)
    assert (missing, unexpected) == (["fc.weight", "fc.bias"], [])

    with safe_open(tacit.folder / "t.safetensors", "pt") as file:
        recorded = {
            key: json.loads(file.metadata()[f"input.{key}"]) for key in ("size", "crop_fraction", "mean", "std")
        }
    assert (recorded["size"], recorded["crop_fraction"]) == ([SIDE, SIDE], 1)
    images = standardised(pixels, (recorded["mean"], recorded["std"]))
    assert_agree(features(tacit, "run"), trunk_of(net).eval()(images))


@pytest.mark.parametrize("block", [BasicBlock, Bottleneck, None], ids=["basic", "bottleneck", "wide"])
def test_onnx_takes_any_batch_and_both_exports_import_again(tacit, pixels, block):
    torch.manual_seed(0)
    net = used(wide_resnet(0.1)) if block is None else trunk_of(resnet(block, small_stem=block is BasicBlock))
    torch.save(net.state_dict(), tacit.folder / "w.pth")
    tacit.run("export", "--load", "w.pth", "--out", "t.onnx", "--image-size", SIDE, "--pixel-statistics", "fashion")

    session = onnx_session(tacit)
    recorded = session.get_modelmeta().custom_metadata_map
    images = standardised(pixels, [json.loads(recorded[key]) for key in ("input.mean", "input.std")])
    for count in (2, 3):
        assert_agree(session.run(["features"], {"images": images[:count].numpy()})[0], net(images[:count]))

    tacit.run("export", "--load", "t.onnx", "--out", "t.safetensors")
    tacit.run("export", "--load", "t.safetensors", "--out", "again.onnx")
    assert (tacit.folder / "again.onnx").read_bytes() == (tacit.folder / "t.onnx").read_bytes()
    assert_agree(features(tacit, "t.safetensors"), net(images))

    with safe_open(tacit.folder / "t.safetensors", "pt") as export:  # As PyTorch would save it again.
        save_file(prefixed("backbone.", net), tacit.folder / "resaved.safetensors", export.metadata())
    assert_agree(features(tacit, "resaved.safetensors"), net(images))


def test_a_spherenet_with_uneven_padding_agrees_in_onnxruntime(tacit, pixels):
    size = "22x20"  # Its stages meet even and odd sides in every combination.
    model = ("--arch", "spherenet20", "--width", 0.0625, "--image-size", size, "--device", "cpu", "--threads", 1)
    tacit.run("moco", "--data", "images", "--batch", 2, "--queue", 2, "--max-steps", 1, "--logdir", "run", *model)
    tacit.run("export", "--load", "run", "--out", "t.safetensors")
    with safe_open(tacit.folder / "t.safetensors", "pt") as file:
        torch.manual_seed(0)
        tensors = {name: 0.2 * torch.randn_like(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
        save_file(tensors, tacit.folder / "drawn.safetensors", file.metadata())
    tacit.run("export", "--load", "drawn.safetensors", "--out", "t.onnx")

    for i, image in enumerate(pixels):
        Image.fromarray(image[:22, :20]).save(tacit.folder / f"images/{i}.png")
    theirs = onnx_session(tacit).run(None, {"images": standardised(pixels[:, :22, :20]).numpy()})[0]
    assert_agree(features(tacit, "t.onnx", side=size), theirs)


def test_export_replaces_only_an_export(tacit, stripes):
    tacit.run(*tacit.tiny(stripes, "run", "--max-steps", 1, "--no-score"))
    for _ in range(2):
        tacit.run("export", "--load", "run", "--out", "t.safetensors")
    before = {path: path.read_bytes() for path in tacit.folder.rglob("*") if path.is_file()}
    for load, out, reason in [
        ("run", "run/latest.safetensors", "as a run's checkpoints are"),
        ("run", "run/config.json", "did not write it"),
        ("run", "run/step-00000002.safetensors", "as a run's checkpoints are"),
        ("run", "run", "not an ordinary file"),
        ("t.safetensors", "./t.safetensors", "is an input"),
        ("run", "nowhere/t.onnx", "cannot be written"),
    ]:
        assert reason in tacit.refusal("export", "--load", load, "--out", out)
    assert before == {path: path.read_bytes() for path in tacit.folder.rglob("*") if path.is_file()}


# ---- Bad input ----


def refusal(tacit, contents=None):
    if contents is not None:
        (tacit.folder / "bad").write_bytes(contents)
    message = tacit.refusal("export", "--load", "bad", "--out", "out.onnx")
    assert message.startswith("tacit: --load: ") and "bad" in message
    return message


def test_a_wrong_tensor_is_named(tacit):
    state = prefixed("module.", resnet())
    block = {name: None for name in state if ".layer3.1." in name}
    for change, words in [
        ({"module.conv1.weight": None}, "module.conv1.weight is missing"),
        ({"module.layer2.1.bn2.running_var": None}, "module.layer2.1.bn2.running_var is missing"),
        (block, "module.layer3.1.conv1.weight is missing"),
        (
            {"module.conv1.weight": torch.ones(8, 3, 7, 7)},
            "conv1.weight has the shape [8, 3, 7, 7] and not [4, 3, 7, 7]",
        ),
        ({"module.layer4.0.bn1.bias": torch.ones(31)}, "module.layer4.0.bn1.bias has the shape [31] and not [32]"),
        ({"module.layer1.0.se.fc1.weight": torch.ones(1)}, "also has module.layer1.0.se.fc1.weight"),
        ({"module.bn1.bias": torch.full([4], torch.nan)}, "module.bn1.bias is not finite"),
        (prefixed("other.", resnet(seed=1)), "several ResNets"),
        (dict.fromkeys(state) | {"pos_embed": torch.ones(1)}, "pos_embed, and no ResNet or ViT"),
    ]:
        save_file({k: v for k, v in (state | change).items() if v is not None}, tacit.folder / "bad")
        assert words in refusal(tacit)


def test_nothing_in_a_pickle_is_run(tacit):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tacit.folder / "made"),)

    for zipped in (True, False):
        for stranger, name in [(MakesFolder(), "mkdir"), (argparse.Namespace(), "Namespace"), (nn.ReLU(), "ReLU")]:
            torch.save({"extra": stranger}, tacit.folder / "bad", _use_new_zipfile_serialization=zipped)
            assert f".{name}. Only tensors and plain containers" in refusal(tacit)
        torch.save(
            {"extra": MakesFolder(), "net": nn.ReLU(), "model": resnet().state_dict()},
            tacit.folder / "good",
            _use_new_zipfile_serialization=zipped,
        )
        tacit.run("export", "--load", "good", "--out", "out.onnx")
    assert not (tacit.folder / "made").exists()


def test_pickles_that_would_never_end(tacit):
    doubled, circular = {}, {}
    for _ in range(15):
        doubled = dict.fromkeys("abcdefgh", doubled)
    circular["again"] = circular
    storage = torch.zeros(10_000)
    for contents, words in [
        (doubled, "without end"),
        (circular, "without end"),
        ({"w": torch.zeros(1).expand(2**31, 2**20)}, "does not fit"),
        ({str(i): storage[:] for i in range(100)}, "overlap"),
    ]:
        torch.save(contents, tacit.folder / "bad")
        assert words in refusal(tacit)

    copies = b"c_codecs\nencode\nq\0X" + struct.pack("<I", 1000) + 1000 * b"a" + b"\x85q\1" + 1000 * b"h\0h\1R"
    for opcodes, words in [(10_000 * b"(", "too deeply"), (copies, "too often"), (3_000_000 * b"N", "too many values")]:
        with zipfile.ZipFile(tacit.folder / "bad", "w") as archive:
            archive.writestr("a/data.pkl", b"\x80\x02" + opcodes + b".")
        assert words in refusal(tacit)


def test_cut_files_and_false_sizes(tacit):
    net, folder = resnet(), tacit.folder
    torch.save(net.state_dict(), folder / "zip")
    torch.save(net.state_dict(), folder / "legacy", _use_new_zipfile_serialization=False)
    save_file(net.state_dict(), folder / "safetensors")
    np.savez_compressed(folder / "w.npz", **tensorflow_arrays(trunk_of(net)))
    tacit.run("export", "--load", "zip", "--out", "w.onnx")
    for name in ("zip", "legacy", "safetensors", "w.npz", "w.onnx"):
        whole = (folder / name).read_bytes()
        for length in (300, len(whole) - 30):
            assert "cut short" in refusal(tacit, whole[:length]), (name, length)

    whole = (folder / "zip").read_bytes()
    flipped = whole.index(net.conv1.weight.detach().numpy().tobytes())
    assert "checksum" in refusal(tacit, whole[:flipped] + bytes([whole[flipped] ^ 1]) + whole[flipped + 1 :])
    size = whole.index(b"PK\1\2") + 24
    assert "far more bytes" in refusal(tacit, whole[:size] + struct.pack("<I", 2**32 - 2) + whole[size + 4 :])
    header = json.dumps({"w": {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}}).encode()
    assert "cut short" in refusal(tacit, struct.pack("<Q", len(header)) + header)
    with zipfile.ZipFile(folder / "bad", "w") as archive, archive.open("w.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(entry, {"descr": "<f4", "fortran_order": False, "shape": (2**40,)})
    assert "does not fit" in refusal(tacit)


def test_near_misses_are_told_what_they_are(tacit):
    assert "Git LFS" in refusal(tacit, b"version https://git-lfs.github.com/spec/v1\n")
    assert "torch.save did not write" in refusal(tacit, pickle.dumps({"model": {}}))
    assert "not a file of weights" in refusal(tacit, b"")
    (tacit.folder / "tf").mkdir()
    (tacit.folder / "tf/checkpoint").write_text('model_checkpoint_path: "model-5"\n')
    (tacit.folder / "tf/model-5.index").write_bytes(bytes(40) + struct.pack("<Q", 0xDB4775248B80FB57))
    (tacit.folder / "tf/model-5.data-00000-of-00001").write_bytes(bytes(40))
    for path in ("tf", "tf/checkpoint", "tf/model-5", "tf/model-5.index", "tf/model-5.data-00000-of-00001"):
        assert "is a TensorFlow checkpoint" in tacit.refusal("export", "--load", path, "--out", "t.onnx")
