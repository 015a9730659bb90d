"""A model's own preprocessing, from JPEG files, against the pipeline that its library builds from the same config."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers
from feature_checks import features_of_files, last_words
from PIL import Image
from probe import picture
from pytorch_oracle import narrow_resnet
from safetensors.torch import save_file
from tiny_vits import TIMM_SIZES, class_token_of_timm, class_token_of_transformers, drawn, of_timm, of_transformers
from torchvision.models.resnet import BasicBlock

# Their margins are odd and even, and the last is large enough for a decoder to shrink.
SHAPES = (37, 53), (61, 40), (45, 45), (19, 30), (150, 173)
STATISTICS = [0.3, 0.5, 0.6], [0.2, 0.3, 0.25]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for i, shape in enumerate(SHAPES):
        grain = np.random.default_rng(i).integers(0, 128, (*shape, 3), np.uint8)
        Image.fromarray(picture(*shape) // 2 + grain).save(folder / f"{i}.jpg", quality=95)
    return folder


def opened(photos):
    return [Image.open(path) for path in sorted(photos.iterdir())]


def same_views(ours, theirs):
    """Levels may differ by one: halves round either way, and new Pillows choose which axis to resize first."""
    theirs = np.asarray(theirs)
    return np.linalg.norm(ours - theirs, axis=1).max() < 0.05 * np.linalg.norm(theirs - theirs.mean(0), axis=1).mean()


@pytest.mark.parametrize(
    ("processor", "options"),
    [
        ("Bit", {"size": {"shortest_edge": 27}, "crop_size": {"height": 20, "width": 20}}),
        ("ViT", {"size": {"height": 24, "width": 20}, "image_mean": STATISTICS[0], "image_std": STATISTICS[1]}),
        ("ViT", {"size": {"height": 20, "width": 20}, "resample": 3, "rescale_factor": 0.01, "do_normalize": False}),
        ("DeiT", {"size": {"height": 27, "width": 27}, "crop_size": {"height": 20, "width": 20}}),
        ("ConvNext", {"size": {"shortest_edge": 20}, "crop_pct": 0.8}),
    ],
)
def test_a_processor_of_transformers(tacit, photos, processor, options):
    net, prepare = of_transformers("Dinov2"), getattr(transformers, f"{processor}ImageProcessor")(**options)
    for part in (net, prepare):
        part.save_pretrained(tacit.folder / "model")
    theirs = class_token_of_transformers(net, prepare(opened(photos), return_tensors="pt")["pixel_values"])
    ours = features_of_files(tacit, "model", photos)
    assert same_views(ours, theirs)
    for other in ("filter=bilinear", "rounding=even") if processor in ("Bit", "DeiT") else ():
        assert not same_views(features_of_files(tacit, "model", photos, "--resize-options", other), theirs)

    tacit.run("export", "--load", "model", "--out", "t.onnx")
    np.testing.assert_array_equal(features_of_files(tacit, "t.onnx", photos), ours)


def save_with_timm_config(tacit, net, arguments, **pretrained):
    net.pretrained_cfg = net.pretrained_cfg | pretrained
    timm.models._hub.save_for_hf(net, tacit.folder / "model", model_args=arguments, safe_serialization=True)
    return timm.data.create_transform(**timm.data.resolve_model_data_config(net))


@pytest.mark.parametrize(
    "pretrained",
    [{"crop_pct": 0.73}, {"crop_pct": 1.0, "interpolation": "bilinear"}, {"crop_pct": 0.8, "crop_mode": "squash"}],
)
def test_the_pretrained_cfg_of_timm(tacit, photos, pretrained):
    net = of_timm()
    prepare = save_with_timm_config(
        tacit, net, TIMM_SIZES, input_size=(3, 20, 20), mean=STATISTICS[0], std=STATISTICS[1], **pretrained
    )
    theirs = class_token_of_timm(net, torch.stack([prepare(photo) for photo in opened(photos)]))
    assert same_views(features_of_files(tacit, "model", photos), theirs)


def test_a_resnet_and_the_run_that_starts_from_it(tacit, photos, stripes):
    net = drawn(narrow_resnet(BasicBlock, (2, 2, 2, 2), 4, False)).float()
    net.fc, net.num_classes, net.num_features = torch.nn.Identity(), 0, 32
    net.pretrained_cfg = timm.get_pretrained_cfg("resnet18.a1_in1k").to_dict() | {"architecture": "resnet18"}
    prepare = save_with_timm_config(tacit, net, None, input_size=(3, 32, 32), mean=STATISTICS[0], std=STATISTICS[1])
    ours = features_of_files(tacit, "model", photos)
    assert same_views(ours, net(torch.stack([prepare(photo) for photo in opened(photos)])))

    flags = ("--image-size", 32, "--batch", 4, "--lr", 0, "--max-steps", 1, "--no-score", "--device", "cpu")
    tacit.run("simclr", "--data", stripes, "--init", "model", "--logdir", "run", *flags)
    np.testing.assert_array_equal(features_of_files(tacit, "run", photos), ours)

    # Flags override the config, and with these the model is read as one that says nothing.
    save_file(net.state_dict(), tacit.folder / "bare.safetensors")
    plain = ("--pixel-statistics", "imagenet", "--resize-options", "filter=bilinear,crop=auto")
    np.testing.assert_array_equal(
        features_of_files(tacit, "model", photos, *plain),
        features_of_files(tacit, "bare.safetensors", photos, "--image-size", 32),
    )


@pytest.mark.parametrize(
    "command",
    [("simclr", "--logdir", "run", "--init"), ("probe", "--load"), ("probe", "--fast", "--logdir", "run", "--load")],
    ids=["simclr", "probe in its default folder", "fast probe"],
)
def test_a_run_that_began_before_weights_brought_their_preprocessing_goes_on_without_it(tacit, stripes, command):
    """An export that records no resizing stands in for the first release's reading of the same tensors."""
    state = drawn(narrow_resnet(BasicBlock, (2, 2, 2, 2), 4, False)).float().state_dict()
    (tacit.folder / "today").mkdir()
    save_file(state, tacit.folder / "today/model.safetensors")
    published = {"input_size": [3, 160, 160], "mean": [0.5] * 3, "std": [0.5] * 3, "interpolation": "bicubic"}
    (tacit.folder / "today/config.json").write_text(
        json.dumps({"architecture": "resnet18", "pretrained_cfg": published})
    )
    save_file(state, tacit.folder / "then.safetensors", {"setting.arch": "resnet18"})
    flags = ("--data", stripes, "--device", "cpu", "--threads", 1)
    for steps, weights in enumerate(("then.safetensors", "today"), 1):
        length = () if "--fast" in command else ("--batch", 8, "--max-steps", steps, "--no-score")
        done = tacit.run(*command, weights, *flags, *length)
    assert "--fast" in command or "resumed at step 1" in done.stderr
    (config,) = tacit.folder.glob("run*/**/config.json")
    recorded = json.loads(config.read_text())
    assert "resize-options" not in recorded and recorded["pixel-statistics"] == "imagenet"


def test_steps_that_tacit_cannot_follow_are_refused_by_name(tacit):
    of_transformers("Dinov2").save_pretrained(tacit.folder / "model")
    export = ("export", "--load", "model", "--out", "t.onnx")
    for key, value in [
        ("resample", 1),
        ("do_resize", False),
        ("size", {"shortest_edge": 800, "longest_edge": 1333}),
        ("crop_size", 300),
        ("image_std", [0, 1, 1]),
        ("image_processor_type", "DonutImageProcessor"),
    ]:
        (tacit.folder / "model/preprocessor_config.json").write_text(json.dumps({key: value}))
        assert f'preprocessor_config.json has "{key}": ' in tacit.refusal(*export)

    (tacit.folder / "model/preprocessor_config.json").unlink()
    for flag, value, words in [
        ("--resize-options", "filter=lanczos", "filter must be one of fast, bilinear, bicubic"),
        ("--resize-options", "crop=2", "crop must be"),
        ("--resize-options", "size=2", 'no key "size"'),
        ("--resize-options", "bicubic", "must be KEY=VALUE"),
        ("--pixel-statistics", "0,0,0/1,1,0", "three means and three deviations"),
    ]:
        assert words in last_words(tacit, *export, flag, value)
