"""Real weights from huggingface.co on real photographs, against each publisher's own library."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from feature_checks import assert_agree, features_of_files, features_of_pixels, onnx_session, standardised
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from PIL import Image
from tiny_vits import class_token_of_timm, class_token_of_transformers

pytestmark = pytest.mark.skipif("TACIT_DATA" not in os.environ, reason="needs TACIT_DATA, and downloads 850 MB")

VITS = [
    "facebook/dinov2-small",
    "facebook/dinov2-with-registers-small",
    "timm/vit_small_patch14_dinov2.lvd142m",
    "google/vit-base-patch16-224",
]
RESNETS = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "microsoft/resnet-50"]
SIZES = (112, 112), (224, 112)  # Multiples of both patches, as timm requires.


class Published:
    """A model in its publisher's library: `prepare` takes one image, and `features` a batch of the results."""

    def __init__(self, name):
        try:
            self.folder = Path(snapshot_download(name, allow_patterns=["model.safetensors", "*config.json"]))
        except LocalEntryNotFoundError:
            pytest.skip("huggingface.co cannot be reached")
        if name.startswith("timm/"):
            options = {"dynamic_img_size": True} if name in VITS else {"num_classes": 0}
            net = timm.create_model(f"local-dir:{self.folder}", pretrained=True, **options)
            self.prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
            self.statistics = net.pretrained_cfg["mean"], net.pretrained_cfg["std"]
            self.features = (lambda x: class_token_of_timm(net, x)) if name in VITS else net
        else:
            net = transformers.AutoModel.from_pretrained(self.folder)
            processor = transformers.AutoImageProcessor.from_pretrained(self.folder)
            self.prepare = lambda image: processor(image, return_tensors="pt")["pixel_values"][0]
            self.statistics = processor.image_mean, processor.image_std
            self.features = lambda x: (
                class_token_of_transformers(net, x) if name in VITS else net(x).pooler_output.flatten(1)
            )
        net.eval().requires_grad_(False)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """One as it comes, and a mosaic of nine megapixels, which has detail down to its pixels."""
    folder = tmp_path_factory.mktemp("photos")
    paths = sorted(Path(os.environ["TACIT_DATA"]).glob("photos/train/*/*.jpg"))
    shutil.copy(paths[0], folder / "0.jpg")
    mosaic = Image.new("RGB", (15 * 231, 15 * 175))
    for i, path in enumerate(paths[: 15 * 15]):
        mosaic.paste(Image.open(path), (i % 15 * 231, i // 15 * 175))
    mosaic.save(folder / "1.jpg", quality=92)
    return folder


@pytest.mark.parametrize("name", VITS + RESNETS)
def test_features_from_pixels_and_from_files(tacit, photos, name):
    model, images = Published(name), [Image.open(path) for path in sorted(photos.iterdir())]
    theirs = model.features(torch.stack([model.prepare(image) for image in images]))
    assert torch.cosine_similarity(torch.tensor(features_of_files(tacit, model.folder, photos)), theirs).min() >= 0.999

    for size in SIZES if name in VITS else SIZES[:1]:
        pixels = np.stack([image.resize(size[::-1], reducing_gap=2) for image in images])
        inputs = standardised(pixels, model.statistics)
        theirs = model.features(inputs)
        assert_agree(features_of_pixels(tacit, model.folder, pixels), theirs)

    if name in VITS:
        tacit.run("export", "--load", model.folder, "--out", "t.onnx", "--image-size", "{}x{}".format(*size))
        assert_agree(onnx_session(tacit).run(None, {"images": inputs.numpy()})[0], theirs)
        (tacit.folder / "t.onnx").unlink()


def test_dinov2_keeps_its_features_in_16_and_in_8_bits(tacit):
    model, paths = Published(VITS[0]), sorted(Path(os.environ["TACIT_DATA"]).glob("photos/val/*/*.jpg"))[::20]
    (tacit.folder / "photos").mkdir()
    for i, path in enumerate(paths):
        shutil.copy(path, tacit.folder / f"photos/{i}.jpg")
    theirs = model.features(torch.stack([model.prepare(Image.open(path)) for path in paths]))
    for precision, least in (("bf16", 0.999), ("int8", 0.99)):
        flags = ("--device", "cpu", "--precision", precision, "--threads", 1)
        tacit.run("embed", "--load", model.folder, "--data", "photos", "--out", "f.npy", *flags)
        assert torch.cosine_similarity(torch.tensor(np.load(tacit.folder / "f.npy")), theirs).min() >= least
