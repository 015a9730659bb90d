"""Whole PAWS and SuNCEt steps against PyTorch's autograd, with the rows laid out shard by shard as in the paper."""

import json
import runpy
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from pytorch_oracle import (
    TOLERANCES,
    errors_of_changes,
    in_groups,
    narrow_resnet,
    recorded_steps,
    relative_error,
    statistics,
    under,
)
from torch import nn
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models.resnet import BasicBlock

WIDTH, TEMPERATURE, SHARPENING, DECAY = 24, 0.1, 0.25, 1e-2


@dataclass
class Variant:
    classes: int = 3
    shards: int = 1
    disjoint: bool = False
    groups: int = 1  # One for all shards, or one for each.
    resnet: bool = False
    predicted: bool = False
    support_views: int = 2
    unlabelled_views: int = 4
    smoothing: float = 0.1
    me_max: float = 1
    prior: tuple = ()
    supervised_weight: float = 1
    nesterov: bool = False
    parity: bool = False
    last_momentum: float = 0.1
    frozen: bool = False


# As record_steps.cpp runs them.
VARIANTS = {
    "paws": Variant(),
    "paws-predicted": Variant(
        2, 2, True, 2, resnet=True, predicted=True, me_max=0.5, prior=(0.1, 0.2, 0.3, 0.4), nesterov=True
    ),
    "paws-parity": Variant(3, 2, resnet=True, support_views=1, parity=True),
    "paws-two-views": Variant(2, unlabelled_views=2, smoothing=0, me_max=0, last_momentum=0.99),
    "suncet": Variant(2, 2, True, unlabelled_views=2, supervised_weight=0.5),
    "suncet-frozen": Variant(predicted=True, unlabelled_views=0, smoothing=0, frozen=True),
}


def named(**modules):
    return nn.Sequential(OrderedDict(modules))


class WideBlock(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(inputs), nn.Conv2d(inputs, outputs, 3, 1, 1)
        self.bn2, self.conv2 = nn.BatchNorm2d(outputs), nn.Conv2d(outputs, outputs, 3, stride, 1)
        self.shortcut = nn.Sequential(*([nn.Conv2d(inputs, outputs, 1, stride)] if inputs != outputs else []))

    def forward(self, x):
        return self.conv2(self.bn2(self.conv1(self.bn1(x).relu())).relu()) + self.shortcut(x)


def wide_resnet(last_momentum):
    def stage(inputs, stride):
        return nn.Sequential(WideBlock(inputs, 2 * inputs, stride), WideBlock(2 * inputs, 2 * inputs, 1))

    return named(
        conv1=nn.Conv2d(3, 4, 3, 1, 1), layer1=stage(4, 1), layer2=stage(8, 2), layer3=stage(16, 2),
        bn1=nn.BatchNorm2d(32, momentum=last_momentum), relu=nn.ReLU(), pool=nn.AdaptiveAvgPool2d(1), flat=nn.Flatten(),
    )  # fmt: skip


class WithPrediction(nn.Sequential):
    """h -> [N, 2, D], holding h and z."""

    def forward(self, h):
        return torch.stack([h, super().forward(h)], 1)


def network(v):
    if v.resnet:
        layers, f = dict(narrow_resnet(BasicBlock, (1, 1, 1, 1), 8, True).named_children()), 64
        del layers["fc"]
        layers["flat"] = nn.Flatten()
    else:
        layers, f = dict(wide_resnet(v.last_momentum).named_children()), 32
    fc = named(
        fc1=nn.Linear(f, f), bn1=nn.BatchNorm1d(f), relu1=nn.ReLU(),
        fc2=nn.Linear(f, f), bn2=nn.BatchNorm1d(f), relu2=nn.ReLU(), fc3=nn.Linear(f, WIDTH),
    )  # fmt: skip
    pred = OrderedDict(
        bn1=nn.BatchNorm1d(WIDTH), fc1=nn.Linear(WIDTH, WIDTH // 4),
        bn2=nn.BatchNorm1d(WIDTH // 4), relu=nn.ReLU(), fc2=nn.Linear(WIDTH // 4, WIDTH),
    )  # fmt: skip
    return named(**layers, fc=fc, pred=WithPrediction(pred if v.predicted else OrderedDict())).double()


def embed(net, views, v):
    """One pass, in which a shard's rows lie together. Returns h and z as [shards, a shard's rows, D]."""
    images = torch.cat([view.unflatten(0, (v.shards, -1)) for view in views], 1)
    return in_groups(net, images.flatten(0, 1), v.groups).unflatten(0, (v.shards, -1)).unbind(2)


def true_labels(rows, v):
    """One-hot, for `rows` supports on each shard."""
    labels = torch.cat([torch.arange(rows) % v.classes + v.disjoint * shard * v.classes for shard in range(v.shards)])
    return F.one_hot(labels).double()


def smoothed(labels, v):
    return labels * (1 - v.smoothing) + v.smoothing / labels.shape[1]


def logits(x, supports):
    return F.normalize(x, dim=-1) @ F.normalize(supports, dim=-1).T / TEMPERATURE


def sharpen(p):
    return F.normalize(p ** (1 / SHARPENING), p=1, dim=-1)


def paws_loss(net, supports, views, v):
    h, z = embed(net, supports + views[:2], v)
    if views[2:]:
        kept = {name: value.clone() for name, value in statistics(net).items()}
        z = torch.cat([z, embed(net, views[2:], v)[1]], 1)
        if not v.parity:
            net.load_state_dict(kept, strict=False)
    s = sum(map(len, supports)) // v.shards
    y = smoothed(true_labels(s, v), v)
    p, large = (logits(x[:, s:], x[:, :s].flatten(0, 1)).softmax(-1) @ y for x in (z, h.detach()))
    sharp = sharpen(large)
    first, second = sharp.chunk(2, 1)
    targets = torch.cat([second, first] + [(first + second) / 2] * len(views[2:]), 1)
    cross_entropy = -torch.xlogy(targets * (targets >= 1e-4), p).sum(-1).mean()
    mean = sharpen(p).mean((0, 1))
    me_max = (mean * (mean / mean.new_tensor(v.prior or 1)).log()).sum() * (v.me_max > 0)
    loss = cross_entropy + v.me_max * me_max
    return {"loss": loss, "cross_entropy": cross_entropy, "me_max": me_max, "confidence": sharp.amax(-1).mean()}


def without_self(z):
    return logits(z, z).masked_fill(torch.eye(len(z), dtype=torch.bool), -torch.inf)


def suncet_loss(net, supports, views, v):
    z, s = embed(net, supports + views, v)[1], sum(map(len, supports)) // v.shards
    labels = true_labels(s, v)
    p = without_self(z[:, :s].flatten(0, 1)).softmax(1) @ smoothed(labels, v)
    supervised, contrastive = -(smoothed(labels, v) * p.log()).sum(1).mean(), p.new_zeros(())
    if views:  # SimCLR's NT-Xent
        pairs = torch.cat([half.flatten(0, 1) for half in z[:, s:].chunk(2, 1)])
        contrastive = F.cross_entropy(without_self(pairs), torch.arange(len(pairs)).roll(len(pairs) // 2))
    accuracy = (p.argmax(1) == labels.argmax(1)).double().mean()
    loss = v.supervised_weight * supervised + contrastive
    return {"loss": loss, "supervised": supervised, "contrastive": contrastive, "accuracy": accuracy}


@torch.no_grad()
def lars_step(net, velocity, rate, v):
    ratios = []
    for name, w in net.named_parameters():
        g = w.grad
        if not ("bias" in name or "bn" in name) if v.parity else w.dim() > 1:
            ratios.append(0.001 * w.norm() / (g.norm() + DECAY * w.norm() + 1e-8))
            g = ratios[-1] * (g + DECAY * w)
        velocity[name] = 0.9 * velocity.get(name, 0) - rate * g
        w += 0.9 * velocity[name] - rate * g if v.nesterov else velocity[name]
    ratios = torch.stack(ratios)
    return {"trust_mean": ratios.mean(), "trust_min": ratios.min(), "trust_max": ratios.max()}


def pytorch_steps(recorded, name):
    v, velocity, metrics = VARIANTS[name], {}, []
    net = network(v).train(not v.frozen)
    net.load_state_dict(under(recorded, "before.encoder."))
    for step in range(len(recorded["loss"])):
        views = [recorded[f"images.{step}.{view}"] for view in range(v.support_views + v.unlabelled_views)]
        losses = (paws_loss if name.startswith("paws") else suncet_loss)(
            net, views[: v.support_views], views[v.support_views :], v
        )
        net.zero_grad()
        losses["loss"].backward()
        metrics.append(losses | lars_step(net, velocity, 0.3 / (step + 1), v))
    return net, velocity, {key: torch.stack([row[key].detach() for row in metrics]) for key in metrics[0]}


def errors_of_gradients(recorded, name):
    net, _, metrics = pytorch_steps(recorded, name)
    errors = {"loss": relative_error(recorded["loss"], metrics["loss"])}
    gradients = under(recorded, "after.last_gradient.")
    assert gradients.keys() == dict(net.named_parameters()).keys()
    largest = max(w.grad.norm() for w in net.parameters())
    for key, w in net.named_parameters():
        if "bias" in key and w.grad.norm() < 1e-12 * largest:  # Batch norm cancels it, and leaves only rounding.
            errors[key] = 100 * (gradients[key].norm() / largest).item()
        else:
            errors[key] = relative_error(gradients[key], w.grad)
    return errors


def errors_of_steps(recorded, name):
    net, velocity, metrics = pytorch_steps(recorded, name)
    # LARS moves its tensors far less than the others move, so they would hide among them.
    weights = {f"encoder.{key}": w for key, w in net.named_parameters()}
    state = {
        "filters and matrices": {key: w for key, w in weights.items() if w.dim() > 1},
        "other weights": {key: w for key, w in weights.items() if w.dim() == 1},
        "statistics": {f"encoder.{key}": value for key, value in statistics(net).items()},
        "velocity": {f"velocity.{key}": value for key, value in velocity.items()},
    }
    errors = {key: relative_error(recorded[key], expected) for key, expected in metrics.items()}
    return errors | errors_of_changes(recorded, state)


@pytest.mark.parametrize(
    ("steps", "errors_of"), [(1, errors_of_gradients), (5, errors_of_steps)], ids=["gradients", "lars"]
)
@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("device", TOLERANCES)
def test_steps(tacit, device, name, steps, errors_of):
    """In fp32, rounding would now and then flip a ReLU, and the runs would part. So on the cpu the weights start
    where hardly any ReLU is near its kink, and every seed must pass."""
    for seed in range(3 if device == "cpu" else 1):
        errors = errors_of(recorded_steps(tacit, device, name, steps, seed), name)
        assert not {key: error for key, error in errors.items() if not error < TOLERANCES[device]}, seed


def test_the_workload_has_the_peers_convolutions(tacit):
    peer = runpy.run_path(Path(__file__).parents[2] / "benchmarks/peer/torch_speed.py")
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        for rows, side in ((160 + 2 * 64, 32), (6 * 64, 18)):
            peer["wide_resnet_28_2"]()(torch.empty(rows, 3, side, side))
    plan = json.loads(tacit.run("plan", "paws-wrn-32", "--batch", 64).stdout)
    assert plan["ops"]["Conv"]["flops"] == counter.get_total_flops()
