"""--features patches, against timm's tokens."""

import numpy as np
import pytest
from conftest import CPU
from feature_checks import assert_agree, features_of_pixels, standardised
from safetensors.torch import save_file
from tiny_vits import DIM, of_timm

import tacit as package

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 12, 28, 3), np.uint8)  # Of 3 x 7 patches.
PATCHES = ("--features", "patches", "--pixel-statistics", "imagenet")


@pytest.fixture
def tokens(tacit):
    """Those of a network with registers, which is saved as vit.safetensors."""
    net = of_timm("vit_small_patch14_reg4_dinov2")
    save_file(net.state_dict(), tacit.folder / "vit.safetensors")
    return net.forward_features(standardised(PIXELS))[:, net.num_prefix_tokens :].reshape(5, 3, 7, DIM)


def test_they_are_the_tokens_after_the_last_norm_in_any_batches_and_on_any_ranks(tacit, tokens):
    for flags, ranks in ((), 1), (("--batch", 2), 1), (("--batch", 4), 2):  # Each replaces the last one's files.
        assert_agree(features_of_pixels(tacit, "vit.safetensors", PIXELS, *PATCHES, *flags, ranks=ranks), tokens)

    (tacit.folder / "images/2.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    command = ("embed", "--load", "vit.safetensors", "--data", "images", "--image-size", "12x28", "--framing", "whole")
    result = tacit.json(*command, *PATCHES, *CPU, "--out", "f.npy")
    assert (result["rows"], result["features"], result["shape"]) == (4, DIM, [4, 3, 7, DIM])
    assert_agree(np.load(tacit.folder / "f.npy"), tokens[[0, 1, 3, 4]])
    assert "shape [4, 3, 7, 128]" in tacit.refusal("knn", "--data", "f.npy")


def test_the_python_encoder_gives_them_too(tacit, tokens):
    flags = {"image_size": "12x28", "framing": "whole", "pixel_statistics": "imagenet", "precision": "fp32"}
    encoder = package.load(tacit.folder / "vit.safetensors", features="patches", device="cpu", threads=1, **flags)
    assert_agree(encoder.embed(PIXELS), tokens)
    assert encoder.embed(PIXELS[0]).shape == (1, 3, 7, DIM)


def test_they_are_refused_where_they_mean_nothing(tacit, trunk, stripes):
    flags = ("--load", trunk.parent / "run", "--data", stripes, "--features", "patches")
    assert "needs a Vision Transformer, and --load is a resnet18" in tacit.refusal("embed", *flags, "--out", "f.npy")
    assert not list(tacit.folder.iterdir())
    for command in ("knn",), ("eval",), ("predict",), ("search", stripes / "val/flat/0.png"):
        assert '--features is "patches", and must be one of trunk, head' in tacit.refusal(*command, *flags)
