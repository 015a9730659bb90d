"""Whole steps of BYOL, MoCo v3 and DINO against PyTorch, on torchvision's ResNet and on timm's ViT."""

import copy
from collections import OrderedDict

import pytest
import torch
import torch.nn.functional as F
from pytorch_oracle import (
    TOLERANCES,
    Kept,
    errors_of_changes,
    in_groups,
    narrow_resnet,
    narrow_vit,
    recorded_steps,
    relative_error,
    statistics,
    under,
)
from torch import nn
from torchvision.models.resnet import BasicBlock

STEPS, PROTOTYPES, DROP_PATH = 4, 43, 0.4  # As tiny_momentum.cpp has them.


def mlp(widths, bias=True, norm=True, activation=nn.ReLU, standardised=False):
    layers = OrderedDict()
    for i, (inputs, outputs) in enumerate(zip(widths, widths[1:], strict=False), 1):
        hidden = i < len(widths) - 1
        layers[f"fc{i}"] = nn.Linear(inputs, outputs, bias)
        if norm if hidden else standardised:
            layers[f"bn{i}"] = nn.BatchNorm1d(outputs, affine=hidden)
        if hidden:
            layers[f"activation{i}"] = activation()
    return nn.Sequential(layers).double()


def network(method, vit):
    """Calling it gives the projection, or with `predict` the prediction."""
    if vit:
        net, features = narrow_vit(40, (3, 3), patch_size=4, embed_dim=24, depth=2, num_heads=3, num_classes=0), 24
    else:
        net, features = narrow_resnet(BasicBlock, (1, 1, 1, 1), 8, v2=True), 64
        net.fc = nn.Identity()
    if method == "dino":
        net.dino_head = mlp([features, 32, 32, 16], norm=not vit, activation=nn.GELU)
        net.dino_head.prototypes = nn.Parameter(torch.empty(PROTOTYPES, 16, dtype=torch.float64))
    elif method == "byol":
        net.projector, net.predictor = mlp([features, 32, 16]), mlp([16, 32, 16])
    else:
        net.projector = mlp([features, 32, *([32] if vit else []), 16], bias=False, standardised=True)
        net.predictor = mlp([16, 32, 16], bias=False, standardised=vit)

    def heads(self, _, x):
        x = self.dino_head(x) if method == "dino" else self.projector(x)
        return self.predictor(x) if self.predict else x

    net.register_forward_hook(heads)
    net.predict = False
    return net


def load(net, recorded, prefix):
    running = {name: value for name, value in under(recorded, "before.encoder.").items() if "running" in name}
    net.load_state_dict(under(recorded, f"before.{prefix}.") | running)
    return net


def drop(net, draws):
    """Only the last of the two blocks drops its branches."""
    for branch, kept in enumerate(module for module in net.modules() if isinstance(module, Kept)):
        kept.rate = 0 if draws is None else DROP_PATH * (branch // 2)
        kept.draws = torch.ones(1).double() if draws is None else draws[:, branch].double()


def two_view_loss(method, student, teacher, views):
    student.predict = True
    with torch.no_grad():
        k1, k2 = (F.normalize(in_groups(teacher, view, 1)) for view in views)
    q1, q2 = (F.normalize(in_groups(student, view, 1)) for view in views)
    metrics = {"variety": 1 / (k2 @ k2.T).square().mean()}
    if method == "byol":
        return (q1 - k2).square().sum(1).mean() + (q2 - k1).square().sum(1).mean(), metrics
    own, logits = torch.arange(len(q1)), (q1 @ k2.T / 0.2, q2 @ k1.T / 0.2)
    metrics["accuracy"] = (torch.stack(logits).argmax(2) == own).double().mean()
    return sum(2 * 0.2 * F.cross_entropy(one, own) for one in logits), metrics


def sinkhorn(scores):
    """As SwAV's and DINOv2's papers have it, with its constant factors."""
    q = scores.exp().T / scores.exp().sum()
    for _ in range(3):
        q = q / q.sum(1, keepdim=True) / len(q)
        q = q / q.sum(0, keepdim=True) / len(scores)
    return q.T * len(scores)


def dino_loss(student, teacher, views, draws, centre, temperature):
    def logits(net, first):
        drop(net, torch.cat(draws[first : first + 2]) if draws and net is student else None)
        x = in_groups(net, torch.cat(views[first : first + 2]), 1)
        return F.normalize(x) @ F.normalize(net.dino_head.prototypes).T

    with torch.no_grad():
        taught = logits(teacher, 0)
        p = sinkhorn(taught / temperature) if draws else ((taught - centre) / temperature).softmax(1)
        if not draws:
            centre.lerp_(taught.mean(0), 0.1)
    said = torch.cat([logits(student, 0), logits(student, 2)]).chunk(4)
    pairs = [F.cross_entropy(s / 0.1, t) for a, t in enumerate(p.chunk(2)) for v, s in enumerate(said) if a != v]
    return torch.stack(pairs).mean(), {"variety": torch.special.entr(p.mean(0)).sum().exp()}


def optimiser_for(student, vit):
    groups = [{"params": [w], "name": name} for name, w in student.named_parameters()]
    for group in groups:
        group["matrix"] = group["params"][0].ndim in (2, 4)
        group["weight_decay"] = 0.3 if vit and group["matrix"] else 0
    return torch.optim.AdamW(groups, eps=1e-3) if vit else torch.optim.SGD(groups, 1, 0.9)


def pytorch_steps(recorded, method, vit):
    names = ("student", "encoder") if method == "dino" else ("encoder", "teacher")
    student = load(network(method, vit), recorded, names[0])
    teacher = load(copy.deepcopy(student), recorded, names[1]).requires_grad_(False)
    optimiser, centre, series, clipped = optimiser_for(student, vit), torch.zeros(PROTOTYPES).double(), {}, set()
    drop(student, None), drop(teacher, None)
    for step in range(STEPS):
        views = list(under(recorded, f"images.{step}.").values())
        if method == "dino":
            draws = [recorded[f"fed.{step}.{view + 1}"] for view in range(4)] if vit else None
            loss, metrics = dino_loss(student, teacher, views, draws, centre, 0.05 + 0.01 * step)
        else:
            loss, metrics = two_view_loss(method, student, teacher, views)
        for name, value in (metrics | {"loss": loss}).items():
            series.setdefault(name, []).append(value.detach())

        optimiser.zero_grad()
        loss.backward()
        with torch.no_grad():
            for group in optimiser.param_groups:
                (w,), held = group["params"], step == 0 and "prototypes" in group["name"]
                group["lr"] = 0 if held else (0.003 if vit else 0.02) / (step + 1)
                if method == "dino":
                    clipped.add(bool(nn.utils.clip_grad_norm_(w, 0.5) > 0.5))
                if group["matrix"] and not vit:
                    w.grad = (w.grad + 1e-2 * w) * 0.02 * w.norm() / (w.grad.norm() + 1e-2 * w.norm() + 1e-8)
            optimiser.step()
            for average, w in zip(teacher.parameters(), student.parameters(), strict=True):
                average.lerp_(w, 1 / (step + 2))
    assert method != "dino" or clipped == {True, False}

    def named(prefix, net, value_of=lambda w: w.detach()):
        return {f"{prefix}.{name}": value_of(w) for name, w in net.named_parameters()}

    state = {
        "student": named(names[0], student),
        "teacher": named(names[1], teacher),
        "velocity": named("velocity", student, lambda w: optimiser.state[w]["exp_avg" if vit else "momentum_buffer"]),
    }
    if running := statistics(teacher if method == "dino" else student):
        state["statistics"] = {f"encoder.{name}": value for name, value in running.items()}
    if method == "dino":
        state["centre"] = {"dino.centre": centre}
    return {name: torch.stack(values) for name, values in series.items()}, state


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("trunk", ["resnet", "vit"])
@pytest.mark.parametrize("method", ["byol", "mocov3", "dino"])
def test_whole_steps(tacit, device, trunk, method):
    recorded = recorded_steps(tacit, device, f"momentum-{method}-{trunk}", STEPS)
    series, state = pytorch_steps(recorded, method, trunk == "vit")

    errors = errors_of_changes(recorded, state)
    errors |= {name: relative_error(recorded[name], values) for name, values in series.items()}
    assert max(errors.values()) < TOLERANCES[device], errors
