"""Views against torchvision: the pixels for fixed parameters, and the distributions of the parameters."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from probe import BRIGHTNESS, CONTRAST, HUE, SATURATION, distance, draw, encode, first_batch, picture, render
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

IMAGE = picture(150, 200).copy()
IMAGE[:4], IMAGE[4:8], IMAGE[8:12] = 0, 255, (255, 0, 0)
ADJUST = {
    BRIGHTNESS: F.adjust_brightness,
    CONTRAST: F.adjust_contrast,
    SATURATION: F.adjust_saturation,
    HUE: F.adjust_hue,
}
ROUNDING = 0.6  # Half a level, and torchvision's luma weights sum to 0.9999.
DRAWS = 6000


def on_bytes(transform, image=IMAGE) -> np.ndarray:
    return transform(torch.from_numpy(image).permute(2, 0, 1)).permute(1, 2, 0).numpy()


def on_floats(transform, image=IMAGE) -> np.ndarray:
    return 255 * on_bytes(transform, image / 255)


@pytest.mark.parametrize("box", [(0, 0, 150, 200), (13, 21, 100, 77), (140, 3, 9, 12), (7, 199, 1, 1)])
@pytest.mark.parametrize("size", [(224, 224), (32, 32), (100, 77), (5, 160)])
@pytest.mark.parametrize("mirrored", [False, True])
def test_crop_resize_and_flip(box, size, mirrored):
    def transform(image):
        view = F.resized_crop(image, *box, size)
        return F.horizontal_flip(view) if mirrored else view

    ours = render(IMAGE, size, box, mirrored)
    assert distance(ours, on_floats(transform)) <= ROUNDING
    assert distance(ours, on_bytes(transform)) <= 1
    assert distance(ours, transform(Image.fromarray(IMAGE))) <= 1


@pytest.mark.parametrize("box", [(0, 0, 150, 200), (13, 21, 100, 77), (140, 3, 9, 12), (7, 199, 1, 1)])
@pytest.mark.parametrize("size", [(224, 224), (32, 32), (75, 100), (5, 160)])
@pytest.mark.parametrize("resize", ["bilinear", "bicubic"])
def test_pillows_filters_give_its_levels(box, size, resize):
    top, left, height, width = box
    cropped = Image.fromarray(IMAGE[top : top + height, left : left + width])
    kind = Image.Resampling[resize.upper()]
    theirs = np.asarray(cropped.resize((size[1], height), kind).resize(size[::-1], kind))  # New ones choose the order.
    ours = render(IMAGE, size, box, resize=resize)
    assert distance(ours, theirs) <= 1
    assert np.mean(ours != theirs) < 0.05  # Halves may round the other way. Rounding only once would move a fifth.


@pytest.mark.parametrize(
    ("kind", "amount"),
    [*itertools.product([BRIGHTNESS, CONTRAST, SATURATION], [0, 0.6, 1.4, 1.8])]
    + [(HUE, turns) for turns in (-0.5, -0.31, -0.1, 0, 0.04, 0.4, 0.5)],
)
def test_one_colour_step(kind, amount):
    ours = render(IMAGE, color=[(kind, amount)])
    assert distance(ours, on_floats(lambda image: ADJUST[kind](image, amount))) <= ROUNDING
    assert distance(ours, on_bytes(lambda image: ADJUST[kind](image, amount))) <= 2


def test_grey():
    assert distance(render(IMAGE, color=[(SATURATION, 0)]), on_floats(v2.Grayscale(3))) <= ROUNDING


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))), ids=str)
def test_jitter_in_any_order(order):
    steps = [(kind, (1.3, 0.7, 1.4, -0.08)[kind]) for kind in order]

    def transform(image):
        for kind, amount in steps:
            image = ADJUST[kind](image, amount)
        return image

    assert distance(render(IMAGE, color=steps), on_floats(transform)) <= ROUNDING
    # On bytes each step truncates, and later ones amplify that.
    assert distance(render(IMAGE, color=steps), on_bytes(transform)) <= 6


@pytest.mark.parametrize("sigma", [0.1, 0.33, 0.5, 0.66, 1, 1.33, 1.66, 2])
@pytest.mark.parametrize("image", [IMAGE, picture(7, 9)], ids=["large", "small"])
def test_blur(sigma, image):
    assert distance(render(image, sigma=sigma), on_bytes(lambda x: F.gaussian_blur(x, 13, sigma), image)) <= 1


@pytest.mark.parametrize("threshold", [1, 77, 128, 255, 256])
@pytest.mark.parametrize(
    "image",
    [IMAGE, IMAGE // 16, picture(18, 18), picture(7, 9), np.full((32, 32, 3), 9, np.uint8)],
    ids=["large", "dark", "18 pixels", "too few pixels to equalise", "flat"],
)
def test_solarise_and_equalise_are_pillows(threshold, image):
    solarised = ImageOps.solarize(Image.fromarray(image), threshold)
    assert distance(render(image, solarized=256 - threshold), solarised) == 0
    assert distance(render(image, solarized=256 - threshold, equalized=True), ImageOps.equalize(solarised)) == 0


@pytest.mark.parametrize("shift", [(0, 2), (-2, 1), (40, -40)])
@pytest.mark.parametrize("size", [(32, 24), (160, 210)])
def test_a_shift_repeats_the_edges(shift, size):
    padded = np.pad(render(IMAGE, size), [(40, 40), (40, 40), (0, 0)], "edge")
    assert (
        distance(render(IMAGE, size, shift=shift), padded[40 + shift[0] :, 40 + shift[1] :][: size[0], : size[1]]) == 0
    )


@pytest.mark.parametrize("size", [(384, 576), (333, 500), (320, 240), (263, 320)])
def test_centre_view(tmp_path, size):
    image = picture(*size)
    (tmp_path / "a.png").write_bytes(encode(image, "PNG"))
    expected = on_bytes(v2.Compose([v2.Resize(256), v2.CenterCrop(224)]), image)
    assert distance(first_batch(tmp_path, 1, (224, 224), 224 / 256)[0], expected) <= 1


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_view_of_a_reduced_image_is_close_to_one_of_the_whole(tmp_path, format):
    (tmp_path / "a").write_bytes(encode(picture(1200, 1600), format))
    expected = Image.open(tmp_path / "a").resize((96, 96), Image.Resampling.BILINEAR, (200, 0, 1400, 1200))
    assert distance(first_batch(tmp_path, 1, (96, 96), 1)[0], expected) <= 3


def assert_same_distribution(ours, theirs):
    """Kolmogorov and Smirnov's test, at a significance of one in ten thousand."""
    ours, theirs = np.sort(ours), np.sort(theirs)
    values = np.concatenate([ours, theirs])
    shares = [np.searchsorted(sample, values, "right") / len(sample) for sample in (ours, theirs)]
    assert np.abs(shares[0] - shares[1]).max() < 2.23 * np.sqrt(1 / len(ours) + 1 / len(theirs))


def assert_share(flags, probability):
    assert abs(np.mean(flags) - probability) < 4 * np.sqrt(probability * (1 - probability) / len(flags))


@pytest.mark.parametrize("size", [(375, 500), (32, 32), (100, 420), (900, 20)], ids=str)
def test_crops_are_drawn_as_torchvision_draws_them(size):
    torch.manual_seed(0)
    crop, image = v2.RandomResizedCrop(224, (0.2, 1)), torch.empty(3, *size)
    drawn = [crop.make_params([image]) for _ in range(DRAWS)]
    theirs = np.array([[box[key] for key in ("top", "left", "height", "width")] for box in drawn])
    ours = draw(*size, DRAWS)["box"]
    for measure in (
        *(lambda b, i=i: b[:, i] for i in range(4)),
        lambda b: b[:, 2] * b[:, 3],
        lambda b: b[:, 2] / b[:, 3],
    ):
        assert_same_distribution(measure(ours), measure(theirs))


def test_effects_are_drawn_as_torchvision_draws_them():
    torch.manual_seed(0)
    plans = draw(375, 500, DRAWS)["plan"]
    jittered, grey, blurred = plans["color_steps"] >= 4, plans["color_steps"] % 4 == 1, plans["blur_sigma"] > 0
    choices = [(plans["mirrored"] == 1, 0.5), (jittered, 0.8), (grey, 0.2), (blurred, 0.5)]
    for flags, probability in choices:
        assert_share(flags, probability)
    for (a, a_probability), (b, b_probability) in itertools.combinations(choices, 2):
        assert_share(a & b, a_probability * b_probability)

    steps = plans["color"][jittered, :4]
    jitter, blur = v2.ColorJitter(0.4, 0.4, 0.4, 0.1), v2.GaussianBlur(13, (0.1, 2))
    theirs = [jitter.make_params([]) | blur.make_params([]) for _ in range(DRAWS)]
    for kind, name in enumerate(["brightness", "contrast", "saturation", "hue"]):
        assert_same_distribution(steps["amount"][steps["kind"] == kind], [p[f"{name}_factor"] for p in theirs])
    assert_same_distribution(plans["blur_sigma"][blurred], [p["sigma"][0] for p in theirs])
    orders = Counter(map(tuple, steps["kind"]))
    assert len(orders) == 24
    for count in orders.values():
        assert_share(np.arange(len(steps)) < count, 1 / 24)
