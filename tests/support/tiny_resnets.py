"""Narrow torchvision ResNets with weights that tell images apart."""

import copy
import functools

import numpy as np
import torch
from feature_checks import SIDE
from pytorch_oracle import narrow_resnet
from torch import nn
from torchvision.models.resnet import BasicBlock

CIFAR = (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)

torch.set_num_threads(1)  # For networks this small, threads only wait for each other.


def noise(size):
    """Three images, each with a channel that is darker."""
    pixels = np.random.default_rng(0).integers(0, 256, (3, *size, 3), np.uint8)
    for i in range(3):
        pixels[i, ..., i] //= 2
    return pixels


@torch.no_grad()
def used(net, shape=(3, SIDE, SIDE)):
    """In evaluation, with batch norms that are far from the identity, and statistics that let an input through."""
    for layer in net.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.weight.uniform_(0.5, 1.5)
            layer.bias.normal_(0.5, 0.2)
            layer.momentum = 1
    net.float().train()(torch.randn(16, *shape) + torch.randn(16, shape[0], *(1 for _ in shape[1:])))
    return net.eval().requires_grad_(False)


@functools.cache
def first_resnet(block, small_stem, seed):
    torch.manual_seed(seed)
    return used(narrow_resnet(block, (2, 2, 2, 2) if block is BasicBlock else (3, 4, 6, 3), 4, small_stem))


def resnet(block=BasicBlock, small_stem=False, seed=0):
    """ResNet-18 or ResNet-50, a sixteenth as wide. A small stem comes with MoCo v2's head."""
    net = copy.deepcopy(first_resnet(block, small_stem, seed))
    torch.manual_seed(seed + 1)  # For whatever the caller draws next.
    return net


def prefixed(prefix, net):
    return {prefix + name: tensor for name, tensor in net.state_dict().items()}
