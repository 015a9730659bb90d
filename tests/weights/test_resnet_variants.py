"""ResNets that have a plain one's tensors and compute something else, against torchvision's with those changes."""

import json

import numpy as np
import pytest
import torch
from feature_checks import IMAGENET, assert_agree, features_of_pixels, last_words, onnx_session, standardised
from pytorch_oracle import under
from safetensors.torch import load_file
from tiny_resnets import CIFAR, noise, resnet, used
from torch import nn
from torchvision.models.resnet import BasicBlock, Bottleneck


def variant(options, small_stem):
    options = dict(option.split("=") for option in options.split(","))
    net = resnet(Bottleneck if "stride-on" in options else BasicBlock, small_stem)
    net.fc = nn.Identity()
    net.conv1.padding = (int(options.get("stem-padding", net.conv1.padding[0])),) * 2
    net.conv1.stride = (int(options.get("stem-stride", net.conv1.stride[0])),) * 2
    net.maxpool = {"max": nn.MaxPool2d(3, 2, 1), "none": nn.Identity(), None: net.maxpool}[options.get("stem-pool")]
    if "stem-activation" in options:
        net.relu = nn.Identity()
    if "last-stride" in options:
        for layer in net.layer4.modules():
            layer.stride = (1, 1)
    for block in net.modules():
        if isinstance(block, Bottleneck):
            block.conv1.stride, block.conv2.stride = block.conv2.stride, (1, 1)
    return used(net)


@pytest.mark.parametrize(
    ("options", "small_stem"),
    [
        ("stem-padding=2", True),
        ("last-stride=1", False),
        ("stem-padding=3,stem-stride=2,stem-pool=max,stem-activation=none", True),
        ("stem-padding=4,stem-pool=none,stride-on=1x1", False),
    ],
)
def test_the_assumption_is_printed_and_the_flag_reaches_every_export(tacit, options, small_stem):
    net, pixels = variant(options, small_stem), noise((33, 28))
    torch.save(net.state_dict(), tacit.folder / "w.pth")
    images = standardised(pixels, CIFAR if small_stem else IMAGENET)
    assert_agree(features_of_pixels(tacit, "w.pth", pixels, "--arch-options", options), net(images))

    export = ("export", "--load", "w.pth", "--arch-options", options, "--image-size", "33x28", "--out")
    (said,) = [line for line in tacit.run(*export, "t.onnx").stderr.splitlines() if "--arch-options" in line]
    assert "last-stride=2" in said and ("stem-padding=1" in said) == small_stem
    assert_agree(onnx_session(tacit).run(None, {"images": images.numpy()})[0], net(images))
    assert f"do not show {options}," in tacit.run(*export, "t.safetensors").stderr
    for load in ("t.onnx", "t.safetensors"):
        assert_agree(features_of_pixels(tacit, load, pixels), net(images))


def test_a_run_trains_records_and_resumes_the_variant(tacit, stripes):
    options = "stem-padding=2,last-stride=1"
    net, pixels = variant(options, True), noise((16, 16))
    torch.save(net.state_dict(), tacit.folder / "w.pth")
    flags = ("--data", stripes, "--image-size", 16, "--batch", 8, "--no-score", "--device", "cpu", "--threads", 1)
    start = ("--init", "w.pth", "--adapt", "full", "--lr", 1e-4, "--arch-options", options)
    tacit.run("simclr", *flags, *start, "--logdir", "run", "--max-steps", 1)
    assert "resumed at step 1" in tacit.run("simclr", *flags, "--logdir", "run", "--max-steps", 2).stderr
    config = json.loads((tacit.folder / "run/config.json").read_text())
    assert (config["stem"], config["arch-options"]) == ("small", options)

    before = net.conv1.weight.clone()
    assert not net.load_state_dict(under(load_file(tacit.folder / "run/latest.safetensors"), "encoder."), False)[0]
    assert not torch.equal(net.conv1.weight, before)
    ours = features_of_pixels(tacit, "run", pixels)
    assert_agree(ours, net(standardised(pixels, CIFAR)))
    assert not np.allclose(features_of_pixels(tacit, "run", pixels, "--arch-options", "last-stride=2"), ours)

    tacit.run(
        "simclr", *flags, "--init", "run", "--arch-options", "last-stride=2", "--logdir", "next", "--max-steps", 1
    )
    assert json.loads((tacit.folder / "next/config.json").read_text())["arch-options"] == "stem-padding=2,last-stride=2"

    for wrong, words in [
        ("last-stride=3", "last-stride must be a whole number from 1 to 2"),
        ("stem-padding=0", "stem-padding must be a whole number from 1 to 3"),
        ("stride-on=1x1", "a key that this ResNet lacks"),
    ]:
        assert words in last_words(tacit, "export", "--load", "run", "--out", "t.onnx", "--arch-options", wrong)
