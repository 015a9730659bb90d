"""Whole distillation steps against PyTorch's autograd and AdamW, with timm's ViT as the live teacher."""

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
from timm.models.vision_transformer import VisionTransformer
from torch import nn
from torchvision.models.resnet import BasicBlock

# As tiny_distill.h and record_steps.cpp have them.
STEPS, RATE, CLIP_NORM = 4, 0.003, 0.02
EPSILONS = {"reference": 1e-8, "cpu": 1e-3}


class PatchStudent(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x):
        maps = nn.Sequential(*list(self.net.children())[:-2])(x)
        return F.interpolate(self.net.fc(maps.movedim(1, 3)).movedim(3, 1), (3, 4), mode="bilinear").flatten(2).mT


def pytorch_steps(recorded, variant, epsilon):
    teacher = VisionTransformer((24, 32), 8, num_classes=0, embed_dim=24, depth=2, num_heads=3, mlp_ratio=2).double()
    teacher.load_state_dict(under(recorded, "fed.encoder."))
    teacher.requires_grad_(False).forward = teacher.forward_features
    net = narrow_resnet(BasicBlock, (1, 1, 1, 1), 8, v2=True)
    head = OrderedDict(hidden=nn.Linear(64, 32), norm=nn.BatchNorm1d(32), relu=nn.ReLU(), out=nn.Linear(32, 24))
    net.fc = (nn.Linear(64, 24) if variant == "patches" else nn.Sequential(head)).double()
    net.load_state_dict(under(recorded, "before.encoder."))
    groups = [{"params": [w for w in net.parameters() if (w.ndim > 1) == matrices]} for matrices in (True, False)]
    groups[0]["weight_decay"] = 0.3
    optimiser, metrics = torch.optim.AdamW(groups, eps=epsilon, weight_decay=0), {"loss": []}
    for step in range(STEPS):
        images, tokens = recorded[f"images.{step}.0"], in_groups(teacher, recorded[f"images.{step}.1"], 1)
        if variant == "patches":
            loss = F.mse_loss(in_groups(PatchStudent(net), images, 1), tokens[:, 1:])
            metrics.setdefault("unexplained", []).append(loss.item() / tokens[:, 1:].var((0, 1), False).mean().item())
        else:
            taught = recorded[f"fed.{step}.0"].double() if variant == "stored" else tokens[:, 0]
            loss = 1 - F.cosine_similarity(in_groups(net, images, 1), taught - taught.mean(0)).mean()
        metrics["loss"].append(loss.item())

        optimiser.zero_grad()
        loss.backward()
        assert nn.utils.clip_grad_norm_(net.parameters(), CLIP_NORM) > CLIP_NORM
        for group in optimiser.param_groups:
            group["lr"] = RATE / (step + 1)
        optimiser.step()

    values = {
        "encoder": lambda w: w.detach(),
        "velocity": lambda w: optimiser.state[w]["exp_avg"],
        "second_moment": lambda w: optimiser.state[w]["exp_avg_sq"],
    }
    state = {kind: {f"{kind}.{name}": of(w) for name, w in net.named_parameters()} for kind, of in values.items()}
    return metrics, state | {"statistics": {f"encoder.{name}": value for name, value in statistics(net).items()}}


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("variant", ["stored", "features", "patches"])
def test_whole_steps(tacit, device, variant):
    recorded = recorded_steps(tacit, device, f"distill-{variant}", STEPS)
    metrics, state = pytorch_steps(recorded, variant, EPSILONS[device])

    errors = errors_of_changes(recorded, state)
    for name, values in metrics.items():
        errors[name] = relative_error(recorded[name], torch.tensor(values, dtype=torch.float64))
    assert max(errors.values()) < TOLERANCES[device], errors
