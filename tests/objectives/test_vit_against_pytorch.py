"""Whole fine-tuning steps of a ViT against timm's model and its layer-wise decay, under PyTorch's AdamW."""

import pytest
import torch
import torch.nn.functional as F
from pytorch_oracle import (
    TOLERANCES,
    Kept,
    errors_of_changes,
    in_groups,
    narrow_vit,
    recorded_steps,
    relative_error,
    under,
)
from timm.layers import SwiGLUPacked
from timm.optim import param_groups_layer_decay
from torch import nn

# As tiny_vit.h and record_steps.cpp have them.
STEPS, RATE, DROP_PATH = 4, 0.003, 0.4
EPSILONS = {"reference": 1e-8, "cpu": 1e-3}
VARIANTS = {
    "plain": {"patch_size": 4, "embed_dim": 24, "depth": 3, "num_heads": 3, "hidden": 40, "grid": (4, 4)},
    "wide-heads": {"patch_size": 2, "embed_dim": 128, "depth": 2, "num_heads": 2, "hidden": 40, "grid": (4, 4)},
    "swiglu": {"patch_size": 4, "embed_dim": 24, "depth": 2, "num_heads": 2, "hidden": 48, "grid": (3, 5)},
}
VARIANTS["bands"] = VARIANTS["plain"] | {"in_chans": 13}


def network(variant, **sizes):
    gated = {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
    return narrow_vit(num_classes=5, **sizes, **(gated if variant == "swiglu" else {"reg_tokens": 2, "init_values": 1}))


def pytorch_steps(recorded, variant, epsilon):
    net = network(variant, **VARIANTS[variant])
    net.load_state_dict({n.replace("classifier", "head"): w for n, w in under(recorded, "before.encoder.").items()})
    # The embeddings are the first layer, each block is one more, and the last norm goes with the head.
    net.group_matcher = lambda coarse: {
        "stem": r"^cls_token|^reg_token|^pos_embed|^patch_embed",
        "blocks": [(r"^blocks\.(\d+)", None)],
    }
    groups = param_groups_layer_decay(net, 0.3, {"cls_token", "reg_token", "pos_embed"}, layer_decay=0.75)
    optimiser, patch, losses = torch.optim.AdamW(groups, eps=epsilon), VARIANTS[variant]["patch_size"], []
    for step in range(STEPS):
        images, labels, draws = (recorded[name] for name in (f"images.{step}.0", f"fed.{step}.0", f"fed.{step}.1"))
        for branch, kept in enumerate(module for module in net.modules() if isinstance(module, Kept)):
            kept.rate, kept.draws = DROP_PATH * (branch // 2) / (len(net.blocks) - 1), draws[:, branch].double()
        whole_patches = images[:, : images.shape[1] // patch * patch, : images.shape[2] // patch * patch]
        loss = F.cross_entropy(in_groups(net, whole_patches, 1), labels.long())
        losses.append(loss.detach())

        optimiser.zero_grad()
        loss.backward()
        assert nn.utils.clip_grad_norm_(net.parameters(), 1) > 1
        for group in optimiser.param_groups:
            group["lr"] = group["lr_scale"] * RATE / (step + 1)
        optimiser.step()

    values = {
        "encoder": lambda w: w.detach(),
        "velocity": lambda w: optimiser.state[w]["exp_avg"],
        "second_moment": lambda w: optimiser.state[w]["exp_avg_sq"],
    }
    named = [(name.replace("head", "classifier"), w) for name, w in net.named_parameters()]
    return torch.stack(losses), {f"{kind}.{name}": of(w) for kind, of in values.items() for name, w in named}


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_whole_steps(tacit, device, variant):
    recorded = recorded_steps(tacit, device, f"vit-{variant}", STEPS)
    losses, state = pytorch_steps(recorded, variant, EPSILONS[device])

    # The true gradient of k's bias is 0, and AdamW turns its rounding into steps.
    for name in (name for name in state if name.startswith("encoder.") and name.endswith("qkv.bias")):
        state[name].chunk(3)[1].copy_(recorded[f"after.{name}"].chunk(3)[1])
    errors = errors_of_changes(recorded, {name: {name: value} for name, value in state.items()})
    errors |= {"loss": relative_error(recorded["loss"], losses)}
    assert max(errors.values()) < TOLERANCES[device], {n: e for n, e in errors.items() if e >= TOLERANCES[device]}

    draws = torch.stack([recorded[f"fed.{step}.1"] for step in range(STEPS)])
    assert len(draws.unique()) == draws.numel()
    assert 0.2 < (draws < DROP_PATH).double().mean() < 0.6
