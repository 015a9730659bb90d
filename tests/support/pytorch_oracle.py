"""What the comparisons of whole steps with PyTorch share."""

import subprocess

import torch
import torch.nn.functional as F
import torchvision
from safetensors.torch import load_file
from timm.models.vision_transformer import VisionTransformer
from torch import nn

TOLERANCES = {"reference": 1e-9, "cpu": 1e-3}


def recorded_steps(tacit, device, variant, steps, seed=0):
    file = tacit.folder / "steps.safetensors"
    subprocess.run([tacit.build / "bin/record_steps", device, variant, str(steps), file, str(seed)], check=True)
    return load_file(file)


def narrow_resnet(block, blocks, base, v2, bands=3, **_):
    net = torchvision.models.ResNet(block, [1, 1, 1, 1])
    net.conv1 = nn.Conv2d(bands, base, 3, 1, 1, bias=False) if v2 else nn.Conv2d(bands, base, 7, 2, 3, bias=False)
    net.bn1, net.inplanes = nn.BatchNorm2d(base), base
    net.maxpool = nn.Identity() if v2 else net.maxpool
    for i, count in enumerate(blocks):
        setattr(net, f"layer{i + 1}", net._make_layer(block, base << i, count, stride=2 if i else 1))
    width = net.inplanes
    net.fc = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 128)) if v2 else nn.Linear(width, 128)
    return net.double()


class Kept(nn.Module):
    """timm's DropPath, with the draws given."""

    def forward(self, branch):
        return branch * (self.draws >= self.rate).view(-1, 1, 1) / (1 - self.rate)


class Vit(VisionTransformer):
    def _pos_embed(self, patches):
        """As dinov2 has it. timm resizes in FP32, and gives registers a position unless the class token has none."""
        batch, rows, columns, dim = patches.shape
        table = self.pos_embed[:, 1:].reshape(1, *self.patch_embed.grid_size, dim).permute(0, 3, 1, 2)
        table = F.interpolate(table, (rows, columns), mode="bicubic", antialias=True).permute(0, 2, 3, 1)
        prefix = [self.cls_token + self.pos_embed[:, :1], *([self.reg_token] if self.reg_token is not None else [])]
        return torch.cat([torch.cat(prefix, 1).expand(batch, -1, -1), (patches + table).flatten(1, 2)], 1)


def narrow_vit(hidden, grid, **options):
    size, dim = [side * options["patch_size"] for side in grid], options["embed_dim"]
    net = Vit(img_size=size, mlp_ratio=(hidden + 0.5) / dim, dynamic_img_size=True, **options)
    net.pos_embed = nn.Parameter(torch.empty(1, 1 + grid[0] * grid[1], dim))
    for block in net.blocks:
        block.drop_path1, block.drop_path2 = Kept(), Kept()
    return net.double()


def under(tensors, prefix):
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def statistics(net):
    return {name: value for name, value in net.named_buffers() if "running" in name}


def in_groups(net, images, groups):
    """Each group has its own batch statistics, and the running ones move once, by the groups' mean."""
    more = [(0.4 + 0.01 * band, 0.35 - 0.01 * band) for band in range(3, images.shape[3])]
    mean, deviation = torch.tensor([(0.5, 0.2), (0.45, 0.25), (0.4, 0.3), *more], dtype=torch.float64).T
    x = ((images.double() / (1 if images.is_floating_point() else 255) - mean) / deviation).permute(0, 3, 1, 2)
    copies = [{name: value.clone() for name, value in statistics(net).items()} for _ in range(groups)]
    parts = [torch.func.functional_call(net, own, part) for own, part in zip(copies, x.chunk(groups), strict=True)]
    for name, value in statistics(net).items():
        value.copy_(sum(own[name] for own in copies) / groups)
    return torch.cat(parts)


def relative_error(actual, expected):
    """Absolute, where all that is expected is zero."""
    return ((actual.double() - expected).norm() / (expected.norm() or 1)).item()


def errors_of_changes(recorded, state):
    """`state` maps each kind of state to the tensors that the steps should have left."""
    errors = {}
    for kind, tensors in state.items():
        before, after, expected = (
            torch.cat([source[name].double().flatten() for name in tensors])
            for source in (under(recorded, "before."), under(recorded, "after."), tensors)
        )
        errors[kind] = relative_error(after - before, expected - before)
    return errors
