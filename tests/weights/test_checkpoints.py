"""Checkpoints as training programs save them, against the features of the network that they hold."""

import argparse
import collections
import datetime
import enum
import json
import os
import pathlib
import sys
import types

import numpy as np
import pytest
import timm
import torch
from feature_checks import SIDE, assert_agree, embedding, last_words, standardised, write_images
from PIL import Image
from tiny_resnets import CIFAR, noise, prefixed, resnet, used
from tiny_vits import TIMM_SIZES, class_token_of_timm, of_timm
from torch import nn

PIXELS = noise((SIDE, SIDE))
STATISTICS = (0.3, 0.5, 0.6), (0.2, 0.3, 0.25)


def trunk(small_stem=False, seed=0):
    net = resnet(small_stem=small_stem, seed=seed)
    net.fc = nn.Identity()
    return net


def check(tacit, contents, expected, *flags, name="w.ckpt", **saving):
    """Returns what tacit said."""
    write_images(tacit, PIXELS)
    torch.save(contents, tacit.folder / name, **saving)
    said = tacit.run(*embedding(name, "--framing", "whole", *flags)).stderr
    assert_agree(np.load(tacit.folder / "f.npy"), expected)
    return said


def refusal(tacit, contents):
    torch.save(contents, tacit.folder / "w.ckpt")
    return last_words(tacit, "export", "--load", "w.ckpt", "--out", "no.onnx")


# ---- Objects ----


class AttributeDict(dict):
    pass


class History(list):
    pass


class Stage(enum.Enum):
    FIT = "fit"


class Slotted:
    __slots__ = ("value",)

    def __new__(cls, **_):
        return super().__new__(cls)

    def __getnewargs_ex__(self):
        return (), {"size": 1}


class Payload:
    """Unpickling it makes a folder, and then sets the state and items of the result."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,), {"state": 1}, iter([1, 2]), iter([("a", 1), ("b", 2)])


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_unknown_objects_are_skipped_and_never_run(tacit, protocol, zipped):
    net, circle = trunk(), []
    circle.append(circle)
    state = AttributeDict(prefixed("backbone.", net))
    state["backbone.conv1.weight"].note = "a tensor with attributes"
    state["backbone.bn1.weight"] = net.bn1.weight
    net.bn1.weight.note = "a parameter with attributes"
    strangers = [
        *(Payload(tacit.folder / "made"), Slotted() if protocol > 1 else None, Stage.FIT, pathlib.Path("logs")),
        *(
            {1, Stage.FIT},
            frozenset("ab"),
            History([1, 2]),
            collections.deque([1]),
            collections.defaultdict(list, a=[]),
        ),
        *(datetime.timedelta(1), range(3), 1j, 2**3000, bytearray(b"ab"), b"\xff", circle, len, nn.Linear(2, 2)),
        *(np.float32(1), np.str_("a"), np.array(["cat", "dog"]), np.array([{}, None]), np.datetime64("2020")),
        *(np.zeros(2, [("x", "f4")]), np.ones(2, complex), np.random.RandomState(0), torch.device("cpu"), torch.half),
        {
            "a": torch.ones(2, dtype=torch.cfloat),
            "b": torch.ones(2).to(torch.float8_e5m2),
            "c": torch.eye(2).to_sparse(),
        },
        [torch.zeros(1).expand(9)],
    ]
    checkpoint = {
        "hyper_parameters": AttributeDict(lr=0.1, strangers=strangers),
        "loops": {"fit_loop": {"losses": [0.5] * 250_000 if (protocol, zipped) == (2, True) else []}},
        "callbacks": {Stage: {"best_model_score": torch.tensor(0.5)}},
        "state_dict": state,
    }
    saving = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
    check(tacit, checkpoint, net(standardised(PIXELS)), **saving)
    assert not (tacit.folder / "made").exists()


# ---- Several networks ----


@pytest.mark.parametrize(
    ("taken", "others"),
    [
        ("online_encoder.net.", ["target_encoder.net.", "net."]),
        ("backbone.", ["backbone_momentum."]),
        ("encoder.", ["momentum_encoder."]),
        ("student_embedding_model.wrapped_model._features.", ["teacher_embedding_model.wrapped_model._features."]),
        ("model.", ["ema.module."]),
    ],
)
def test_the_trained_network_is_taken_and_named(tacit, taken, others):
    net, other = trunk(), trunk(seed=1)
    state = prefixed(taken, net) | {k: v for prefix in others for k, v in prefixed(prefix, other).items()}
    assert f'took "state_dict.{taken}"' in check(tacit, {"state_dict": state}, net(standardised(PIXELS)))


def test_lists_and_a_network_under_two_names(tacit):
    net, other = trunk(), trunk(seed=1)
    expected = net(standardised(PIXELS))
    check(tacit, [net.state_dict(), {"epoch": 3}], expected)
    assert 'took "[1]."' in check(tacit, (3, net.state_dict(), other.state_dict()), expected)
    check(tacit, {"best": [other.state_dict()], "last": net.state_dict()}, expected)
    check(tacit, prefixed("encoder.", net) | prefixed("model.backbone.", net), expected)


def test_a_vit_is_the_teacher_only_where_that_is_its_students_average(tacit):
    net, narrow = of_timm(num_classes=0), of_timm(num_classes=0, embed_dim=64, num_heads=1)
    images, flags = standardised(PIXELS), ("--arch-options", "resizing=antialiased")
    teacher = prefixed("teacher_backbone.vit.", net) | {"teacher_backbone.mask_token": torch.ones(1)}
    student = {name.replace("teacher", "student"): 2 * tensor for name, tensor in teacher.items()}
    assert 'took "[0].teacher_' in check(tacit, [student | teacher], class_token_of_timm(net, images), *flags)
    check(tacit, teacher | prefixed("student.", narrow), class_token_of_timm(narrow, images), *flags)
    check(tacit, teacher | prefixed("student.", trunk()), trunk()(images))


# ---- nn.Sequential ----


@pytest.mark.parametrize(
    ("small_stem", "dropped"),
    [(False, ()), (True, ()), (True, ("maxpool",)), (False, ("relu",)), (True, ("relu", "maxpool"))],
)
def test_numbered_children(tacit, small_stem, dropped):
    def children(seed):
        kept = [child for name, child in trunk(small_stem, seed).named_children() if name not in dropped]
        return used(nn.Sequential(*kept, nn.Flatten()))

    net = children(0)
    state = prefixed("backbone.", net) | prefixed("backbone_momentum.", children(1))
    if len(dropped) == 2:  # As lightly's own ResNet names them.
        state = {name.replace("downsample", "shortcut"): tensor for name, tensor in state.items()}
    images = standardised(PIXELS, CIFAR) if small_stem else standardised(PIXELS)
    said = check(tacit, {"state_dict": state | {"backbone.9.weight": torch.ones(2, 32)}}, net(images))
    assert "left out: 9" in said and ("stem-activation=none" in said) == ("relu" in dropped)


def test_a_numbered_child_that_tacit_lacks_is_named(tacit):
    state = nn.Sequential(*trunk().children()).state_dict()
    assert "also has 2.weight" in refusal(tacit, state | {"2.weight": torch.ones(1)})
    assert "also has 8.0.conv1.weight" in refusal(tacit, state | {"8.0.conv1.weight": torch.ones(1, 1, 1, 1)})


# ---- Settings that a training saved ----


def timm_checkpoint(tacit, net, average, **arguments):
    """From the class that timm's train.py saves with."""
    defaults = {"gp": None, "img_size": None, "mean": None, "std": None, "interpolation": "", "model_kwargs": {}}
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    saver = timm.utils.CheckpointSaver(net, optimizer, argparse.Namespace(**defaults | arguments), average)
    saver._save(tacit.folder / "last.pth.tar", 3, 71.5)
    return torch.load(tacit.folder / "last.pth.tar", weights_only=False)


def test_timms_arguments(tacit):
    net, average = trunk(), trunk(seed=1)
    saved = timm_checkpoint(tacit, net, average, model="resnet18.a1_in1k", mean=STATISTICS[0], std=STATISTICS[1])
    said = check(tacit, saved, net(standardised(PIXELS, STATISTICS)))
    assert 'took "state_dict.", and not "state_dict_ema."' in said and "from timm's arguments: --pixel-st" in said

    for arguments, words in [
        ({"model": "resnetblur18"}, '"arch": "resnetblur18"'),
        ({"model": "resnet18", "gp": "max"}, '"gp": "max"'),
        ({"model": "resnet18", "model_kwargs": {"act_layer": "silu"}}, '"act_layer": "silu"'),
    ]:
        assert words in refusal(tacit, timm_checkpoint(tacit, net, None, **arguments))

    sizes = TIMM_SIZES | {"num_heads": 8, "qk_norm": False}
    net = of_timm(**sizes)
    saved = timm_checkpoint(tacit, net, None, model="vit_small_patch16_224", model_kwargs=sizes)
    check(tacit, saved, class_token_of_timm(net, standardised(PIXELS, ((0.5,) * 3, (0.5,) * 3))))


@pytest.fixture
def omegaconf(monkeypatch):
    """Makes objects that pickle as OmegaConf's do, each with a link to its parent."""
    module = types.ModuleType("omegaconf.nodes")
    module.DictConfig, module.AnyNode = (
        type(n, (), {"__module__": module.__name__}) for n in ("DictConfig", "AnyNode")
    )
    monkeypatch.setitem(sys.modules, "omegaconf", module)
    monkeypatch.setitem(sys.modules, module.__name__, module)

    def create(value, parent=None):
        node = module.DictConfig() if isinstance(value, dict) else module.AnyNode()
        node._parent = parent
        if isinstance(value, dict):
            node._content = {key: create(inner, node) for key, inner in value.items()}
        else:
            node._val = value
        return node

    return create


def test_solo_learn_pads_its_small_stem_by_two(tacit, omegaconf):
    net = trunk(small_stem=True)
    plain = net(standardised(PIXELS, CIFAR))
    saved = {"state_dict": prefixed("backbone.", net) | prefixed("momentum_backbone.", trunk(True, 1))}
    assert "stem-padding=1" in check(tacit, saved, plain)

    net.conv1.padding = (2, 2)
    padded = net(standardised(PIXELS, ((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762))))
    nested = {"method": "byol", "backbone": {"name": "resnet18", "kwargs": {}}, "data": {"dataset": "cifar100"}}
    flat = {"method": "byol", "backbone": "resnet18", "backbone_args": {"cifar": True}, "dataset": "cifar100"}
    check(tacit, saved | {"hyper_parameters": {"cfg": omegaconf(nested)}}, padded)
    for settings in (nested, flat):
        (tacit.folder / "args.json").write_text(json.dumps(settings))
        said = check(tacit, saved, padded)
        assert "from solo-learn's settings: --arch-options stem-padding=2" in said and "stem-padding=1" not in said
    for strange in (json.dumps({"method": "byol", "backbone": "resnet18", "dataset": "cifar100"}), "not JSON"):
        (tacit.folder / "args.json").write_text(strange)
        check(tacit, saved, plain)


def test_a_last_stride_and_lightly_trains_statistics(tacit, omegaconf):
    net = trunk()
    lightly = {"models": {"model": net}, "normalize_args": dict(zip(("mean", "std"), STATISTICS, strict=True))}
    check(tacit, {"state_dict": net.state_dict(), "lightly_train": lightly}, net(standardised(PIXELS, STATISTICS)))

    net.layer4[0].conv1.stride = net.layer4[0].downsample[0].stride = (1, 1)
    for settings in (AttributeDict(last_stride=1), omegaconf({"MODEL": {"LAST_STRIDE": 1}})):
        said = check(tacit, {"state_dict": net.state_dict(), "hyper_parameters": settings}, net(standardised(PIXELS)))
        assert "assumed" not in said


# ---- Other channels than three ----


def test_a_network_for_grey_images_sees_pillows_luma(tacit):
    luma = np.stack([np.asarray(Image.fromarray(image).convert("F")) for image in PIXELS])[..., None]
    net = trunk()
    net.conv1 = nn.Conv2d(1, 4, 7, 2, 3, bias=False)
    used(net, (1, SIDE, SIDE))
    assert "mean 0.449 and deviation 0.226" in check(tacit, net.state_dict(), net(standardised(luma, (0.449, 0.226))))
    vit = of_timm(in_chans=1)
    check(tacit, vit.state_dict(), class_token_of_timm(vit, standardised(luma, (0.5, 0.5))))

    assert "images of 513 channels" in refusal(tacit, net.state_dict() | {"conv1.weight": torch.ones(4, 513, 7, 7)})
