"""Whole steps of identity training against the same in PyTorch, whose autograd gives every gradient."""

import math

import numpy as np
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
from torchvision.models.resnet import BasicBlock

STEPS = 4
EVERY_LOSS = dict(arcface=0.5, softmax=1, sphereface=0.25, cosface=0.125, focal=0.75, centre=1.5, triplet=2)
EVERYTHING = dict(losses=EVERY_LOSS, dropout=0.25, rates=dict(trunk=0.5, embedding=2, classifier=3))

# As record_steps.cpp runs them.
VARIANTS = {
    **{name: dict(losses={name: 1}) for name in EVERY_LOSS},
    "wide-margins": dict(losses=dict(arcface=1, sphereface=1, triplet=1), arc=1.4, multiple=3, triplet_margin=0.125),
    "mix": EVERYTHING,
    "spherenet": dict(EVERYTHING, spherenet=True),
    "spherenet-adam": dict(losses=dict(sphereface=1), spherenet=True, adam=True),
}


class Unit(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(channels, channels, 3, padding=1, bias=False) for _ in range(2))
        self.prelu1, self.prelu2 = (nn.PReLU(channels) for _ in range(2))

    def forward(self, x):
        return x + self.prelu2(self.conv2(self.prelu1(self.conv1(x))))


class Stage(nn.Module):
    def __init__(self, inputs, channels, units):
        super().__init__()
        self.conv, self.prelu = nn.Conv2d(inputs, channels, 3, 2), nn.PReLU(channels)
        for i in range(units):
            self.add_module(str(i), Unit(channels))

    def forward(self, x):
        x = F.pad(x, (x.shape[3] % 2, 1, x.shape[2] % 2, 1))  # TensorFlow's SAME
        for layer in self.children():
            x = layer(x)
        return x


def network(spherenet):
    if not spherenet:
        net = narrow_resnet(BasicBlock, (1, 1, 1, 1), 8, True)
        net.fc = nn.Sequential(nn.Linear(64, 5), nn.BatchNorm1d(5)).double()
        return net
    net = nn.Sequential()
    for i, sizes in enumerate([(3, 4, 1), (4, 8, 2), (8, 16, 4), (16, 32, 1)]):
        net.add_module(f"layer{i + 1}", Stage(*sizes))
    net.add_module("flatten", nn.Flatten())
    net.add_module("layer5", nn.Linear(32 * 3 * 2, 32))
    return net.double()


def stored(name):
    return "encoder." + name.replace("fc.0", "embedding.fc").replace("fc.1", "embedding.bn")


def classification(name, x, w, labels, step, arc=0.5, multiple=4, **_):
    """The logits, and the figures that they give."""
    own = F.one_hot(labels, len(w)).bool()
    if name == "softmax":
        return x @ w.T, dict(accuracy=(x @ w.T).argmax(1) == labels)
    cosines = F.normalize(x) @ F.normalize(w).T
    figures = dict(accuracy=cosines.argmax(1) == labels, target_cosine=cosines[own])
    if name == "cosface":
        return 8 * (cosines - 0.35 * own.double()), figures
    if name == "arcface":
        angle = cosines[own].acos()
        target = torch.where(angle > math.pi - arc, cosines[own] - arc * math.sin(arc), (angle + arc).cos())
        return 8 * torch.where(own, target[:, None], cosines), figures | dict(past_pi=angle > math.pi - arc)
    logits, norm = x @ F.normalize(w).T, x.norm(dim=1)
    angle = (logits[own] / (norm + 1e-6)).acos()
    turns = (multiple * angle / math.pi).floor().detach()
    psi = (-1) ** turns * (multiple * angle).cos() - 2 * turns
    blend = torch.tensor(float(np.float32(max(2.5, 6 / (1 + step)))), dtype=torch.float64)
    target = (blend * logits[own] + norm * psi) / (1 + blend)
    return torch.where(own, target[:, None], logits), figures | {"lambda": blend}


def triplet(x, labels, triplet_margin=None, **_):
    distances = ((x[:, None] - x).square().sum(2) + 1e-12).sqrt()
    same = labels[:, None] == labels
    positive = (distances * (same & ~torch.eye(len(x), dtype=torch.bool))).amax(1)
    negative = distances.masked_fill(same, math.inf).amin(1)
    gap = positive - negative
    rows = F.softplus(gap) if triplet_margin is None else F.relu(gap + triplet_margin)
    return rows, dict(positive_distance=positive, negative_distance=negative)


def losses_of(variant, x, seen, w, centres, labels, step):
    """Each loss and figure, as a mean over the batch."""
    values = dict(embedding_norm=x.norm(dim=1))
    for name in variant["losses"]:
        if name == "centre":
            rows, figures = (x - centres[labels]).square(), {}
        elif name == "triplet":
            rows, figures = triplet(x, labels, **variant)
        else:
            first = "arcface" if "arcface" in variant["losses"] else "softmax"
            logits, figures = classification(first if name == "focal" else name, seen, w, labels, step, **variant)
            rows = F.cross_entropy(logits, labels, reduction="none")
            if name == "focal":
                rows = (1 - logits.softmax(1)[range(len(x)), labels]) ** 2 * rows
        values = figures | values | {name: rows}
    values = {name: rows.double().mean() for name, rows in values.items()}
    return values | dict(loss=sum(weight * values[name] for name, weight in variant["losses"].items()))


def pytorch_steps(recorded, variant):
    before, net = under(recorded, "before."), network(variant.get("spherenet"))
    weights = {stored(name): w for name, w in net.named_parameters()}
    running = {stored(name): value for name, value in statistics(net).items()}
    for name, value in (weights | running).items():
        value.data.copy_(before[name].view_as(value))
    if (classifier := before.get("encoder.classifier.weight")) is not None:
        classifier = weights["encoder.classifier.weight"] = classifier.double().clone().requires_grad_()
    centres = torch.zeros(11, 32 if variant.get("spherenet") else 5, dtype=torch.float64)
    first, second = ({name: torch.zeros_like(w) for name, w in weights.items()} for _ in range(2))
    rates, metrics = variant.get("rates", dict(trunk=1)), []

    for step in range(STEPS):
        labels = recorded[f"fed.{step}.0"].long()
        x = seen = in_groups(net, recorded[f"images.{step}.0"], 1)
        if dropout := variant.get("dropout"):
            seen = x * recorded[f"fed.{step}.1"] / (1 - dropout)
        values = losses_of(variant, x, seen, classifier, centres, labels, step)
        values["weight_decay"] = 1e-2 / 2 * sum(w.square().sum() for w in weights.values() if w.dim() > 1)
        metrics.append(values)
        gradients = torch.autograd.grad(values["loss"] + values["weight_decay"], list(weights.values()))
        with torch.no_grad():
            centres.index_add_(0, labels, 0.2 * (x - centres[labels]))
            for (name, w), g in zip(weights.items(), gradients, strict=True):
                rate = 0.01 / (step + 1) * rates.get(name.split(".")[1], rates["trunk"])
                if variant.get("adam"):
                    rate *= math.sqrt(1 - 0.999 ** (step + 1)) / (1 - 0.9 ** (step + 1))
                    w -= rate * first[name].lerp_(g, 0.1) / (second[name].lerp_(g * g, 0.001).sqrt() + 1e-4)
                else:
                    w -= rate * first[name].mul_(0.9).add_(g)

    # Apart, so that the large tensors cannot hide a fault in the small ones.
    state = {}
    for name, w in weights.items():
        kind = next((word for word in ("classifier", "prelu", "bias") if word in name), "weights")
        state.setdefault(kind, {})[name] = w
    state["velocity"] = {name.replace("encoder", "velocity"): value for name, value in first.items()}
    if running:
        state["statistics"] = running
    if "centre" in variant["losses"]:
        state["centres"] = {"centre_loss.centres": centres}
    return {name: torch.stack([values[name] for values in metrics]).detach() for name in metrics[0]}, state


# The mixes take every loss through the CPU's kernels.
@pytest.mark.parametrize(
    ("device", "variant"),
    [("reference", name) for name in VARIANTS] + [("cpu", name) for name in VARIANTS if name not in EVERY_LOSS],
)
def test_steps(tacit, device, variant):
    recorded = recorded_steps(tacit, device, f"identity-{variant}", STEPS)
    metrics, state = pytorch_steps(recorded, VARIANTS[variant])

    past_pi = metrics.pop("past_pi", None)
    assert variant != "wide-margins" or 0 < past_pi.mean() < 1
    for name, expected in metrics.items():
        assert relative_error(recorded[name], expected) < TOLERANCES[device], name
    for kind, error in errors_of_changes(recorded, state).items():
        assert error < TOLERANCES[device], kind


def test_dropout_draws_a_new_mask_for_each_row_and_step(tacit):
    recorded = recorded_steps(tacit, "cpu", "identity-spherenet", STEPS)
    masks = torch.cat([recorded[f"fed.{step}.1"] for step in range(STEPS)])
    assert masks.unique().tolist() == [0, 1]
    assert len(masks.unique(dim=0)) == len(masks)
    assert abs(masks.mean() - 0.75) < 0.04  # 3.6 deviations
