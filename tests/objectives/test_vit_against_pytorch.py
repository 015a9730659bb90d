"""Whole fine-tuning steps of a ViT against timm's model and its layer-wise decay, under PyTorch's AdamW."""

import pytest
import torch
import torch.nn.functional as F
from pytorch_oracle import TOLERANCES, errors_of_changes, in_groups, recorded_steps, relative_error, under
from timm.layers import SwiGLUPacked
from timm.models.vision_transformer import VisionTransformer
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


class Kept(nn.Module):
    """timm's DropPath, with the draws given."""

    def forward(self, branch):
        return branch * (self.draws >= self.rate).view(-1, 1, 1) / (1 - self.rate)


class Network(VisionTransformer):
    def _pos_embed(self, patches):
        """As dinov2 has it. timm resizes in FP32, and gives registers a position unless the class token has none."""
        batch, rows, columns, dim = patches.shape
        table = self.pos_embed[:, 1:].reshape(1, *self.patch_embed.grid_size, dim).permute(0, 3, 1, 2)
        table = F.interpolate(table, (rows, columns), mode="bicubic", antialias=True).permute(0, 2, 3, 1)
        prefix = [self.cls_token + self.pos_embed[:, :1], *([self.reg_token] if self.reg_token is not None else [])]
        return torch.cat([torch.cat(prefix, 1).expand(batch, -1, -1), (patches + table).flatten(1, 2)], 1)


def network(variant, hidden, grid, **sizes):
    gated = {"mlp_layer": SwiGLUPacked, "act_layer": nn.SiLU}
    net = Network(
        img_size=[side * sizes["patch_size"] for side in grid],
        num_classes=5,
        mlp_ratio=(hidden + 0.5) / sizes["embed_dim"],
        dynamic_img_size=True,
        **sizes,
        **(gated if variant == "swiglu" else {"reg_tokens": 2, "init_values": 1}),
    )
    net.pos_embed = nn.Parameter(torch.empty(1, 1 + grid[0] * grid[1], sizes["embed_dim"]))
    for block in net.blocks:
        block.drop_path1, block.drop_path2 = Kept(), Kept()
    return net.double()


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
