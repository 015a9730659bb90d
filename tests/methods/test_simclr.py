"""`tacit simclr` as a user runs it, and the commands that read its runs."""

import json

import numpy as np
import onnxruntime
import pytest
from conftest import CPU
from PIL import Image
from runs import column, latest
from safetensors import safe_open
from safetensors.numpy import load_file
from scipy.fft import dctn

TINY = ("--arch", "resnet18", "--width", 0.125, "--image-size", 16, "--batch", 24)


def simclr(stripes, logdir, *more):
    return ("simclr", "--data", stripes, "--logdir", logdir, *TINY, *CPU, *more)


def config(tacit, run):
    return json.loads((tacit.folder / run / "config.json").read_text())


def test_it_learns_and_every_command_reads_its_run(tacit, stripes):
    result = tacit.json(*simclr(stripes, "run", "--epochs", 40))
    assert result["verdict"] == "learning" and result["knn_top1"] >= result["knn_top1_untrained"] + 10
    assert tacit.json("eval", "--load", "run", *CPU)["knn_top1"] == result["knn_top1"]
    assert tacit.json("predict", "--load", "run", "--data", stripes / "val")["rows"] == 21
    assert tacit.json("report", "run")["verdict"] == "learning"
    for features, width in (("trunk", 64), ("head", 128)):
        tacit.run("embed", "--load", "run", "--data", stripes, "--features", features, "--out", "f.npy")
        assert np.load(tacit.folder / "f.npy").shape == (93, width)
    with safe_open(tacit.folder / "run/latest.safetensors", "np") as file:
        model = json.loads(file.metadata()["model"])
    assert [layer["layer"] for layer in model["head"]] == ["linear", "batch_norm", "linear"]


@pytest.mark.parametrize("optimizer", ["sgd", "lars", "adam", "adamw"])
def test_a_stopped_run_resumes_to_the_same_bytes(tacit, stripes, optimizer):
    flags = ("--epochs", 2, "--optimizer", optimizer, "--clip-norm", 1, "--final-weight-decay", 0.2, "--no-score")
    tacit.run(*simclr(stripes, "whole", *flags))
    tacit.run(*simclr(stripes, "broken", *flags, "--max-steps", 2))
    tacit.run(*simclr(stripes, "broken", *flags))
    assert latest(tacit, "whole") == latest(tacit, "broken")


def test_the_weight_decay_follows_its_cosine(tacit, stripes):
    """At a rate of 0 the weights stay, so the logged term shows the decay alone."""
    tacit.run(*simclr(stripes, "run", "--steps", 4, "--lr", 0, "--weight-decay", 0.1, "--final-weight-decay", 0.5))
    terms = np.array(column(tacit, "run", "weight_decay_term"))
    np.testing.assert_allclose(0.1 * terms / terms[0], 0.3 - 0.2 * np.cos(np.pi * np.arange(4) / 4), rtol=1e-5)


def test_two_ranks_give_the_losses_of_one(tacit, stripes):
    for ranks in (1, 2):
        tacit.run(*simclr(stripes, ranks, "--max-steps", 3, "--no-score", "--device", "reference"), ranks=ranks)
    assert column(tacit, "2", "loss") == pytest.approx(column(tacit, "1", "loss"), rel=1e-7)


def test_the_defaults_follow_the_data_and_the_start(tacit, stripes, trunk):
    tacit.run(*simclr(stripes, "small", "--max-steps", 1, "--no-score"))
    assert config(tacit, "small")["recipe"] == "cifar10"
    tacit.run(*simclr(stripes, "photos", "--recipe", "imagenet", "--max-steps", 1, "--no-score"))
    published = config(tacit, "photos")
    assert (published["optimizer"], published["temperature"], published["weight-decay"]) == ("lars", 0.1, 1e-6)
    assert published["lr"] == pytest.approx(0.075 * 24**0.5)
    tacit.run("simclr", "--data", stripes, "--init", trunk, "--logdir", "gentle", "--max-steps", 1, *CPU)
    assert config(tacit, "gentle")["adapt"] == "gentle"


def test_a_batch_of_one_has_nothing_to_contrast(tacit, stripes):
    assert "--batch is 1" in tacit.refusal(*simclr(stripes, "run", "--batch", 1))


def test_quicknet_starts_from_cosines_and_exports(tacit, stripes):
    quick = ("--arch", "quicknet", "--views", 3, "--view-sizes", "8,12")
    tacit.run(*simclr(stripes, "start", *quick, "--steps", 1, "--lr", 0, "--no-score"))
    filters = load_file(tacit.folder / "start/latest.safetensors")["encoder.conv1.weight"]
    np.testing.assert_array_equal(filters[1::2], -filters[::2])
    spectra = dctn(filters[::2], axes=(1, 2, 3), norm="ortho").reshape(16, 27)
    np.testing.assert_allclose(spectra, np.eye(27)[spectra.argmax(1)], atol=1e-6)
    assert len(set(spectra.argmax(1))) == 16 and {0, 9, 18} < set(spectra.argmax(1))  # Each mean colour is among them.

    result = tacit.json(*simclr(stripes, "run", *quick, "--epochs", 10))
    assert result["verdict"] == "learning"
    tacit.run("export", "--load", "run", "--out", "trunk.safetensors")
    for name in ("run", "trunk.safetensors"):
        tacit.run("embed", "--load", name, "--data", stripes, "--out", f"{name}.npy", *CPU)
    np.testing.assert_array_equal(np.load(tacit.folder / "run.npy"), np.load(tacit.folder / "trunk.safetensors.npy"))


@pytest.mark.parametrize("stem", ["small", "large"])
def test_quicknet_in_onnx_gives_tacits_features(tacit, stripes, stem):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8)
    (tacit.folder / "noise").mkdir()
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(tacit.folder / f"noise/{i}.png")
    tacit.run(*simclr(stripes, "run", "--arch", "quicknet", "--stem", stem, "--steps", 3, "--no-score"))
    tacit.run("embed", "--load", "run", "--data", "noise", "--out", "f.npy", *CPU)
    tacit.run("export", "--load", "run", "--out", "run.onnx")
    session = onnxruntime.InferenceSession(tacit.folder / "run.onnx")
    mean, deviation = (json.loads(session.get_modelmeta().custom_metadata_map[f"input.{k}"]) for k in ("mean", "std"))
    images = ((pixels / 255 - mean) / deviation).transpose(0, 3, 1, 2).astype(np.float32)
    (features,) = session.run(["features"], {"images": images})
    np.testing.assert_allclose(features, np.load(tacit.folder / "f.npy"), atol=1e-4)
