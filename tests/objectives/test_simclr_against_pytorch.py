"""Whole SimCLR steps against PyTorch's autograd, under its SGD and AdamW, and under LARS."""

import copy
from collections import OrderedDict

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
RATES = {"sgd": 0.01, "lars": 0.1, "adamw": 0.003}  # As record_steps.cpp runs them.


def nt_xent(z, views):
    """As in the paper's Algorithm 1. With more views, a row meets one partner at a time, and all other images' rows."""
    logits, rows = F.normalize(z) @ F.normalize(z).T / 0.2, torch.arange(len(z))
    images, losses, hits = len(z) // views, [], []
    for shift in range(1, views):
        partners = rows.roll(shift * images)
        hidden = (rows[:, None] % images == rows % images) & (rows != partners[:, None])
        losses.append(F.cross_entropy(logits.masked_fill(hidden, -torch.inf), partners))
        hits.append((logits.masked_fill(hidden, -torch.inf).argmax(1) == partners).double().mean())
    return torch.stack(losses).mean(), torch.stack(hits).mean()


def optimiser_for(net, variant):
    if variant == "sgd":
        return torch.optim.SGD(net.parameters(), 1, 0.9, weight_decay=1e-2)
    if variant == "lars":
        return torch.optim.SGD(net.parameters(), 1, 0.9)
    groups = [{"params": [w for w in net.parameters() if (w.ndim > 1) == matrices]} for matrices in (True, False)]
    return torch.optim.AdamW(groups, weight_decay=0)


def pytorch_steps(recorded, variant):
    net = narrow_resnet(BasicBlock, (1, 1, 1, 1), 8, v2=True)
    head = OrderedDict(fc1=nn.Linear(64, 64), bn1=nn.BatchNorm1d(64), relu=nn.ReLU(), fc2=nn.Linear(64, 16))
    net.fc = nn.Sequential(head).double()
    net.load_state_dict(under(recorded, "before.encoder."))
    teacher, optimiser = copy.deepcopy(net).requires_grad_(False), optimiser_for(net, variant)
    (groups, views), metrics = (2, 4) if variant == "sgd" else (1, 2), []
    for step in range(STEPS):
        images = torch.cat([recorded[f"images.{step}.{view}"] for view in range(views)])
        order = torch.arange(len(images)).view(views, groups, -1).transpose(0, 1).flatten()  # A group has every view.
        loss, accuracy = nt_xent(in_groups(net, images[order], groups)[order.argsort()], views)
        metrics.append(torch.stack([loss, accuracy]).detach())

        optimiser.zero_grad()
        loss.backward()
        for group in optimiser.param_groups:
            group["lr"] = RATES[variant] / (step + 1)
        with torch.no_grad():
            if variant == "lars":
                for w in (w for w in net.parameters() if w.ndim > 1):
                    w.grad = (w.grad + 1e-2 * w) * 0.02 * w.norm() / (w.grad.norm() + 1e-2 * w.norm() + 1e-8)
            elif variant == "adamw":
                assert nn.utils.clip_grad_norm_(net.parameters(), 0.5) > 0.5
                optimiser.param_groups[0]["weight_decay"] = 0.3 * (step + 1)
            optimiser.step()
            for average, w in zip(teacher.parameters(), net.parameters(), strict=True):
                average.lerp_(w, 1 / (step + 2))

    def named(prefix, value_of, of=net):
        return {f"{prefix}.{name}": value_of(w) for name, w in of.named_parameters()}

    first = "exp_avg" if variant == "adamw" else "momentum_buffer"
    state = {
        "weights": named("encoder", lambda w: w),
        "statistics": {f"encoder.{name}": value for name, value in statistics(net).items()},
        "velocity": named("velocity", lambda w: optimiser.state[w][first]),
    }
    if variant == "adamw":
        state["second moment"] = named("second_moment", lambda w: optimiser.state[w]["exp_avg_sq"])
        state["teacher"] = named("teacher", lambda w: w, teacher)
    return torch.stack(metrics).T, state


# AdamW at its own epsilon of 1e-8 turns a gradient that is only rounding into a whole step. So in FP32 it is compared
# op by op with the reference, by the self-test.
@pytest.mark.parametrize(
    ("device", "variant"), [*(("reference", name) for name in RATES), ("cpu", "sgd"), ("cpu", "lars")]
)
def test_whole_steps(tacit, device, variant):
    recorded = recorded_steps(tacit, device, f"simclr-{variant}", STEPS)
    (losses, accuracies), state = pytorch_steps(recorded, variant)

    errors = errors_of_changes(recorded, state)
    errors |= {"loss": relative_error(recorded["loss"], losses)}
    assert max(errors.values()) < TOLERANCES[device], errors
    assert recorded["accuracy"].tolist() == pytest.approx(accuracies.tolist())
