"""Whole MoCo steps, the models and the kNN score, each against PyTorch's own."""

import copy
import csv

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from PIL import Image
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
from safetensors.torch import load_file
from torch import nn
from torchvision.models.resnet import BasicBlock, Bottleneck

# As record_steps.cpp runs them.
VARIANTS = {
    "basic": dict(block=BasicBlock, blocks=(1, 1, 1, 1), base=8, groups=2, rate=0.01, symmetric=False, v2=True),
    "bottleneck": dict(block=Bottleneck, blocks=(2, 1, 1, 1), base=4, groups=3, rate=0.001, symmetric=True, v2=False),
}
VARIANTS["bands"] = VARIANTS["basic"] | {"bands": 13}


def pytorch_steps(recorded, variant):
    groups, before = variant["groups"], under(recorded, "before.")
    query = narrow_resnet(**variant)
    query.load_state_dict(under(before, "encoder."))
    key = copy.deepcopy(query).requires_grad_(False)
    queue, position = before["queue.keys"].double().clone(), 0
    sgd = torch.optim.SGD(query.parameters(), 1, 0.9, weight_decay=1e-2, nesterov=variant["v2"])
    metrics = []
    for step in range(5):
        views = [recorded[f"images.{step}.{view}"] for view in (0, 1)]
        pairs = [views, views[::-1]] if variant["symmetric"] else [views]
        dealt = torch.arange(len(views[0])).view(-1, groups).T.flatten()
        keys = [F.normalize(in_groups(key, second[dealt], groups))[dealt.argsort()] for _, second in pairs]
        loss = accuracy = 0
        for (first, _), k in zip(pairs, keys, strict=True):
            q = F.normalize(in_groups(query, first, groups))
            logits = torch.cat([(q * k).sum(1, keepdim=True), q @ queue.T], 1) / 0.2
            loss += F.cross_entropy(logits, torch.zeros(len(q), dtype=torch.long))
            accuracy += (logits.argmax(1) == 0).double().mean() / len(pairs)
        decay = 1e-2 / 2 * sum(w.square().sum() for w in query.parameters())
        metrics.append(torch.stack([loss, accuracy, decay]).detach())

        sgd.zero_grad()
        loss.backward()
        sgd.param_groups[0]["lr"] = variant["rate"] / (step + 1)
        sgd.step()
        with torch.no_grad():
            for trailing, w in zip(key.parameters(), query.parameters(), strict=True):
                trailing.lerp_(w, 0.1)
            for row in torch.cat(keys):
                queue[position], position = row, (position + 1) % len(queue)

    state = {
        "weights": {f"encoder.{name}": w for name, w in query.named_parameters()},
        "statistics": {f"encoder.{name}": value for name, value in statistics(query).items()},
        "key encoder": {f"key_encoder.{name}": w for name, w in key.named_parameters()},
        "velocity": {f"velocity.{name}": sgd.state[w]["momentum_buffer"] for name, w in query.named_parameters()},
        "queue": {"queue.keys": queue},
        "position": {"queue.position": torch.tensor([position])},
    }
    return torch.stack(metrics).T, state


@pytest.mark.parametrize("blocks", VARIANTS)
@pytest.mark.parametrize("device", TOLERANCES)
def test_five_steps(tacit, device, blocks):
    recorded = recorded_steps(tacit, device, f"moco-{blocks}", 5)
    metrics, state = pytorch_steps(recorded, VARIANTS[blocks])

    for name, expected in zip(("loss", "accuracy", "weight_decay"), metrics, strict=True):
        assert relative_error(recorded[name], expected) < TOLERANCES[device], name
    for kind, error in errors_of_changes(recorded, state).items():
        assert error < TOLERANCES[device], kind


@pytest.mark.parametrize("device", TOLERANCES)
def test_five_gentle_steps(tacit, device):
    """Batch norm is in its evaluation mode, and the last stage's filters move under LARS."""
    recorded = recorded_steps(tacit, device, "moco-gentle", 5)
    query = narrow_resnet(**VARIANTS["basic"]).eval()
    query.load_state_dict(under(recorded, "before.encoder."))
    key = copy.deepcopy(query).requires_grad_(False)
    queue, losses = recorded["before.queue.keys"].double(), []
    filters = [w for w in query.layer4.parameters() if w.dim() == 4]
    groups = [{"params": query.fc.parameters(), "weight_decay": 1e-2}, {"params": filters}]
    sgd = torch.optim.SGD(groups, 1, 0.9, nesterov=True)
    for step in range(5):
        first, second = (recorded[f"images.{step}.{view}"] for view in (0, 1))
        q, k = F.normalize(in_groups(query, first, 1)), F.normalize(in_groups(key, second, 1))
        logits = torch.cat([(q * k).sum(1, keepdim=True), q @ queue.T], 1) / 0.2
        losses.append(F.cross_entropy(logits, torch.zeros(len(q), dtype=torch.long)))
        query.zero_grad()
        losses[-1].backward()
        with torch.no_grad():
            for w in filters:
                w.grad *= 0.001 * w.norm() / (w.grad.norm() + 1e-8)
            for group, rate in zip(sgd.param_groups, (0.01, 1), strict=True):
                group["lr"] = rate / (step + 1)
            sgd.step()
            for trailing, w in zip(key.parameters(), query.parameters(), strict=True):
                trailing.lerp_(w, 0.1)
            queue = queue.index_copy(0, (torch.arange(len(k)) + step * len(k)) % len(queue), k)

    state = {
        "head": {f"encoder.fc.{name}": w for name, w in query.fc.named_parameters()},
        "trunk": {f"encoder.{name}": w for name, w in query.named_parameters() if not name.startswith("fc.")},
        "key encoder": {f"key_encoder.{name}": w for name, w in key.named_parameters()},
    }
    assert relative_error(recorded["loss"], torch.stack(losses).detach()) < TOLERANCES[device]
    for kind, error in errors_of_changes(recorded, state).items():
        assert error < TOLERANCES[device], kind
    assert all(
        recorded[f"after.encoder.{name}"].equal(recorded[f"before.encoder.{name}"]) for name in statistics(query)
    )


def embedded(tacit, data):
    tacit.run("embed", "--load", "run", "--data", data, "--out", "f.npy", "--device", "cpu", "--precision", "fp32")
    with open(tacit.folder / "f.csv", newline="") as file:
        paths = [row["path"] for row in csv.DictReader(file)]
    return torch.from_numpy(np.load(tacit.folder / "f.npy")), paths


@pytest.mark.parametrize("arch", ["resnet18", "resnet50"])
def test_a_checkpoint_loads_into_torchvision_and_gives_its_features(tacit, arch):
    (tacit.folder / "noise").mkdir()
    for i, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (4, 48, 48, 3), np.uint8)):
        Image.fromarray(pixels).save(tacit.folder / f"noise/{i}.png")
    model = ("--arch", arch, "--stem", "large")
    tacit.run("moco", *model, "--data", "noise", "--logdir", "run", "--max-steps", 1, "--precision", "fp32")
    features, paths = embedded(tacit, "noise")

    net = getattr(torchvision.models, arch)(num_classes=128).eval()
    net.load_state_dict(under(load_file(tacit.folder / "run/latest.safetensors"), "encoder."))
    net.fc = nn.Identity()
    images = torch.stack([torchvision.transforms.functional.to_tensor(Image.open(tacit.folder / p)) for p in paths])
    x = torchvision.transforms.functional.normalize(images, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    assert relative_error(features, net(x).double()) < 1e-4


@pytest.mark.parametrize("with_validation", [True, False])
def test_the_score_is_a_weighted_vote(tacit, stripes, with_validation):
    data = stripes if with_validation else stripes / "train"
    reported = tacit.json(*tacit.tiny(data, "run", "--precision", "fp32", "--max-steps", 8))["knn_top1"]

    features, paths = embedded(tacit, data)
    labels = torch.tensor([["flat", "slanted", "upright"].index(path.split("/")[-2]) for path in paths])
    bank = torch.tensor([path.split("/")[-3] == "train" for path in paths])
    asked = ~bank if with_validation else bank
    weights = (F.normalize(features.double()) @ F.normalize(features.double()).T / 0.1).exp().fill_diagonal_(0)
    if not with_validation:  # Half a class of 24 votes.
        weights *= weights >= weights.topk(12).values[:, -1:]
    guesses = (weights[asked][:, bank] @ F.one_hot(labels[bank]).double()).argmax(1)
    assert reported == round(100 * (guesses == labels[asked]).double().mean().item(), 2)
