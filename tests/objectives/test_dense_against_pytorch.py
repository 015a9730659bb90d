"""Whole steps of dense correspondence, against the paper's network and losses in PyTorch."""

import pytest
import torch
from pytorch_oracle import TOLERANCES, errors_of_changes, recorded_steps, relative_error, under
from torch.nn import functional as f

NAMES = ["consistency", "triplet", "ordinal", "geodesic", "cross_geodesic"]
WEIGHTS = dict(zip(NAMES, [0.3, 2, 2, 6, 4], strict=True))
VARIANTS = {
    "all": {},
    "pyramid": {"levels": [1, 0.5]},
    "adam": {"adam": True},
    **{name: {"weights": {name: 1}} for name in NAMES},
}


def network(w, images, levels=2):
    """Every level, finest first. Each convolution has its bias, even where a norm cancels it."""

    def conv(name, x, stride=1):
        weight = w[f"{name}.weight"]
        total = weight.shape[-1] - stride if weight.shape[-1] > 1 else 0  # SAME, on an even side.
        return f.conv2d(f.pad(x, [total // 2, total - total // 2] * 2), weight, w[f"{name}.bias"], stride)

    def unit(name, x):
        return conv(name, f.instance_norm(x).relu())

    def res(name, x, stride=1):
        y = conv(f"{name}.conv1", f.instance_norm(x), stride).relu()
        y = conv(f"{name}.conv2", f.instance_norm(y)).relu()
        return y + f.instance_norm(conv(f"{name}.shortcut", x, stride))

    height, width = images.shape[1:3]
    x = f.pad(images.permute(0, 3, 1, 2).double(), [0, -width % 2**levels, 0, -height % 2**levels]) / 127.5 - 1
    skips = [unit("stem.conv2", conv("stem.conv1", x)) + f.instance_norm(conv("stem.shortcut", x))]
    for i in range(levels):
        skips.append(res(f"down.{i}.1", res(f"down.{i}.0", skips[-1]), 2))
    x, pyramid = unit("bridge.1", unit("bridge.0", skips.pop())), []
    for i in reversed(range(levels)):
        x = res(f"up.{i}.1", res(f"up.{i}.0", torch.cat([f.interpolate(x, scale_factor=2), skips[i]], 1)))
        pyramid.insert(0, f.normalize(conv(f"head.{i}", x))[:, :, : -(-height // 2**i), : -(-width // 2**i)])
    return pyramid


def mean(terms, weights):
    return (terms * weights).sum() / weights.sum()


def losses(maps, scale, pair, orders):
    def at(features, points):
        """[B, ..., 2] -> [B, ..., C]"""
        sides = torch.tensor(features.shape[:1:-1]) - 1
        grid = (2 * scale * points / sides - 1).flatten(1, -2)[:, None]
        found = f.grid_sample(features, grid, padding_mode="border", align_corners=True)
        return found[:, :, 0].mT.unflatten(1, points.shape[1:-1])

    def distance(a, b):
        return 1 - (a * b).sum(-1)

    phi = dict(zip(["source", "target"], maps.chunk(2), strict=True))
    flow, visible, rows = pair["flows"], pair["flow_mask"], torch.arange(128)
    batch, height, width = visible.shape
    grid = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1).double()
    grid = grid.expand(batch, -1, -1, -1)
    result = {"consistency": mean(distance(at(phi["source"], grid), at(phi["target"], grid + flow)), visible)}

    def under_points(values, points):
        return values[torch.arange(batch)[:, None], points[..., 1].long(), points[..., 0].long()]

    p, other = pair["source_keypoints"][:, :128], pair["source_keypoints"][:, 128 + orders[0]]
    a, b, c = at(phi["source"], p), *(at(phi["target"], q + under_points(flow, q)) for q in (p, other))
    terms = ((a - b).square().sum(-1) - 0.2).relu() + (1.2 - (a - c).square().sum(-1)).relu()
    apart = pair["source_matrix"][:, rows, orders[0]] > 0.15
    result["triplet"] = mean(terms, under_points(visible, p) * under_points(visible, other) * apart)

    def ordinal(side):
        points = at(phi[side], pair[f"{side}_keypoints"])
        g1, g2 = (pair[f"{side}_matrix"][:, rows, order] for order in orders[1:])
        d1, d2 = (distance(points[:, :128], points[:, 128 + order]) for order in orders[1:])
        return mean(f.softplus(6 * (torch.where(g1 < g2, 1, -1) * (d1 - d2) - 0.5), threshold=99), (g1 > 0) & (g2 > 0))

    def geodesic(side, seen_in, prefix):
        g, centres = pair[f"{side}_{prefix}maps"], at(phi[side], pair[f"{side}_{prefix}centres"])
        d = distance(at(phi[seen_in], grid)[..., None, :], centres[:, None, None])
        terms = f.softplus(6 * (g - (d + 0.45).clamp(max=1) - 0.5), threshold=99)
        return mean(torch.where(g <= 0.15, 0.1 * terms, terms), g > 0) / 4

    result["ordinal"] = (ordinal("source") + ordinal("target")) / 2
    result["geodesic"] = (geodesic("source", "source", "") + geodesic("target", "target", "")) / 2
    result["cross_geodesic"] = (geodesic("source", "target", "cross_") + geodesic("target", "source", "cross_")) / 2
    return result


@pytest.mark.parametrize("device", TOLERANCES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_steps_match_pytorch(tacit, device, variant):
    steps, options = 2, VARIANTS[variant]
    weights, levels = options.get("weights", WEIGHTS), options.get("levels", [1])
    recorded = recorded_steps(tacit, device, f"dense-{variant}", steps)
    w = {name: value.double().requires_grad_() for name, value in under(recorded, "before.encoder.unet.").items()}
    first, second = ({name: torch.zeros_like(value) for name, value in w.items()} for _ in range(2))
    expected = {name: [] for name in ["loss", *weights]}
    for step in range(steps):
        pairs = [under(recorded, f"fed.{step}.{row}.") for row in range(2)]
        pair = {name: torch.stack([one[name] for one in pairs]).double() for name in pairs[0]}
        pyramid = network(w, torch.cat([pair["source_image"], pair["target_image"]]))
        found = [losses(pyramid[i], 0.5**i, pair, recorded[f"fed.{step}.orders"].long()) for i in range(len(levels))]
        parts = {name: sum(k * level[name] for k, level in zip(levels, found, strict=True)) for name in weights}
        parts["loss"] = sum(weight * parts[name] for name, weight in weights.items())
        gradients = torch.autograd.grad(parts["loss"], list(w.values()), materialize_grads=True)
        rate = 0.003 / (step + 1)
        with torch.no_grad():
            for name, values in expected.items():
                values.append(parts[name].item())
            for (name, value), gradient in zip(w.items(), gradients, strict=True):
                if options.get("adam"):
                    first[name].lerp_(gradient, 0.1)
                    second[name].lerp_(gradient**2, 0.001)
                    corrected = rate * (1 - 0.999 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
                    value -= corrected * first[name] / (second[name].sqrt() + 1e-4)
                else:
                    value -= rate * first[name].mul_(0.9).add_(gradient)

    errors = errors_of_changes(recorded, {"weights": {f"encoder.unet.{n}": value.detach() for n, value in w.items()}})
    for name, values in expected.items():
        errors[name] = relative_error(recorded[name], torch.tensor(values, dtype=torch.float64))
    assert max(errors.values()) < TOLERANCES[device], errors


def local_network(w, images):
    x = f.pad(images.permute(0, 3, 1, 2).double() / 127.5 - 1, [1] * 4, "replicate")
    x = f.conv2d(x, 8 * (w["0.weight"] - w["0.weight"].mean((2, 3), keepdim=True)), w["0.bias"])
    for i in range(1, len(w) // 2):
        x = f.conv2d(x.relu(), w[f"{i}.weight"], w[f"{i}.bias"], padding=1)
    return f.normalize(x)


@pytest.mark.parametrize("device", TOLERANCES)
def test_steps_of_the_local_network_match_pytorch(tacit, device):
    recorded = recorded_steps(tacit, device, "dense-local", 2)
    w = {name: value.double().requires_grad_() for name, value in under(recorded, "before.encoder.local.").items()}
    momentum, expected = {name: torch.zeros_like(value) for name, value in w.items()}, []
    for step in range(2):
        pairs, labels = [under(recorded, f"fed.{step}.{row}.") for row in range(2)], f"fed.{step}.labels."
        pair = {name: torch.stack([one[name] for one in pairs]) for name in pairs[0]}
        anchors = recorded[labels + "anchors"].long()
        places = recorded[labels + "places"].double().unflatten(1, (anchors.shape[1], -1))
        under_anchors = (torch.arange(2)[:, None], anchors[..., 1], anchors[..., 0])
        assert pair["flow_mask"][under_anchors].all()
        assert (places[:, :, 0] == anchors + pair["flows"][under_anchors]).all()
        distances = (places[:, :, 1:] - places[:, :, :1]).norm(dim=-1)
        assert 0.999 < distances.min() < 1.1 and 30 < distances.max() < 32.001

        source, target = local_network(w, torch.cat([pair["source_image"], pair["target_image"]])).chunk(2)
        grid = 2 * places / (torch.tensor(target.shape[:1:-1]) - 1) - 1
        others = f.grid_sample(target, grid, padding_mode="border", align_corners=True).permute(0, 2, 3, 1)
        logits = -(others - source.permute(0, 2, 3, 1)[under_anchors][:, :, None]).square().sum(-1) / (2 * 0.25)
        loss = -logits.log_softmax(-1)[..., 0].mean()
        expected.append(loss.item())
        gradients = torch.autograd.grad(loss, list(w.values()))
        with torch.no_grad():
            for (name, value), gradient in zip(w.items(), gradients, strict=True):
                value -= 0.003 / (step + 1) * momentum[name].mul_(0.9).add_(gradient)

    errors = errors_of_changes(recorded, {"weights": {f"encoder.local.{n}": value.detach() for n, value in w.items()}})
    errors["loss"] = relative_error(recorded["loss"], torch.tensor(expected, dtype=torch.float64))
    assert max(errors.values()) < TOLERANCES[device], errors
