"""The features that tacit computes from some weights, and their comparison with another library's."""

import numpy as np
import onnxruntime
import torch
import torchvision
from PIL import Image

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIDE = 32


def standardised(pixels, statistics=IMAGENET):
    return torchvision.transforms.Normalize(*statistics)(torch.tensor(pixels).permute(0, 3, 1, 2) / 255)


def embedding(load, *flags, side=SIDE):
    device = ("--device", "cpu", "--precision", "fp32", "--threads", 1)
    return ("embed", "--load", load, "--data", "images", "--out", "f.npy", "--image-size", side, *device, *flags)


def features(tacit, load, *flags, side=SIDE, **options):
    tacit.run(*embedding(load, *flags, side=side), **options)
    return np.load(tacit.folder / "f.npy")


def assert_agree(ours, theirs):
    theirs = np.asarray(theirs)
    assert ours.shape == theirs.shape
    assert np.linalg.norm(theirs - theirs.mean(0)) > 1e-2 * np.linalg.norm(theirs), "the images must matter"
    assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs)


def onnx_session(tacit):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(tacit.folder / "t.onnx", options)


def last_words(tacit, *arguments):
    """The error of a command that may have told of its import first."""
    *notes, error = tacit.run(*arguments, status=2).stderr.splitlines()
    assert error.startswith("tacit: ") and not any(note.startswith("tacit: ") for note in notes)
    return error


def write_images(tacit, pixels):
    """As the only files in images/."""
    folder = tacit.folder / "images"
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(folder / f"{i}.png", compress_level=0)


def features_of_pixels(tacit, load, pixels, *flags, **options):
    """With no resampling."""
    write_images(tacit, pixels)
    return features(tacit, load, "--framing", "whole", *flags, side="{}x{}".format(*pixels.shape[1:]), **options)


def features_of_files(tacit, load, data, *flags):
    """With the model's own preprocessing."""
    device = ("--device", "cpu", "--precision", "fp32", "--threads", 1)
    tacit.run("embed", "--load", load, "--data", data, "--out", "f.npy", *device, *flags)
    return np.load(tacit.folder / "f.npy")
