"""Finding the range of a data set's deep images, on made-up sensors."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from probe import find_ranges, picture

SCENES = [picture(48, 64, seed, channels=1)[..., 0] / 255 for seed in range(24)]


def sensor(low, high, dtype) -> list[np.ndarray]:
    return [(low + (high - low) * scene).astype(dtype) for scene in SCENES]


def assert_fits(ranges, low, high, slack=0.02):
    """It clips nothing, and wastes little."""
    [(found_low, found_high)] = ranges
    assert low - slack * (high - low) <= found_low <= low and high <= found_high <= high + slack * (high - low)


SENSORS = {
    "10 bits": (0, 1023, "uint16"),
    "12 bits": (0, 4095, "uint16"),
    "14 bits": (0, 16383, "uint16"),
    "16 bits": (0, 65535, "uint16"),
    "20 bits": (0, 2**20 - 1, "uint32"),
    "signed": (-32768, 32767, "int16"),
    "thermal": (29000, 31000, "uint16"),
    "CT": (-1024, 3071, "int16"),
    "reflectance": (0, 1, "float32"),
    "an index": (-1, 1, "float32"),
    "bytes as floats": (0, 255, "float64"),
    "radar": (-27.5, 3.25, "float32"),
    "kelvin": (281.5, 310.25, "float32"),
    "elevation": (-412, 8848, "int16"),
    "column density": (3e19, 8e22, "float32"),
    "flux": (2e-12, 9e-12, "float64"),
}


@pytest.mark.parametrize("name", SENSORS)
def test_finds_the_range_of_any_sensor(name):
    low, high, dtype = SENSORS[name]
    assert_fits(find_ranges(sensor(low, high, dtype)), low, high)


@pytest.mark.parametrize(
    ("values", "dtype", "customary"),
    [
        ((300, 3000), "uint16", (0, 4095)),
        ((-1000, 1900), "int16", (-1024, 3071)),
        ((0.1, 0.8), "float32", (0, 1)),
        ((-0.6, 0.9), "float32", (-1, 1)),
    ],
)
def test_one_image_that_fills_half_of_a_customary_range_takes_it(values, dtype, customary):
    assert find_ranges(sensor(*values, dtype)[:1]) == [customary]


@pytest.mark.parametrize("hot", ["saturated", "of any value", "a column"])
@pytest.mark.parametrize("name", ["10 bits", "12 bits", "14 bits"])
def test_hot_pixels_in_every_image_do_not_count(name, hot):
    random = np.random.default_rng(0)
    images = sensor(*SENSORS[name])
    for image in images:
        where = np.s_[:, 9] if hot == "a column" else (random.integers(0, 48, 5), random.integers(0, 64, 5))
        image[where] = {"saturated": 65535, "a column": 60000}.get(hot, random.integers(0, 65536, 5))
    assert find_ranges(images) == [SENSORS[name][:2]]


@pytest.mark.parametrize("count", [6, 24])
@pytest.mark.parametrize("name", ["12 bits", "14 bits", "thermal"])
def test_an_odd_image_does_not_count(name, count):
    images = sensor(*SENSORS[name])[:count]
    images[3] = sensor(*SENSORS["16 bits"])[3]
    assert_fits(find_ranges(images), *SENSORS[name][:2])


@pytest.mark.parametrize(
    ("name", "filler"),
    [
        ("elevation", -9999),
        ("elevation", -32768),
        ("reflectance", -3.4e38),
        ("reflectance", 9.97e36),
        ("kelvin", 1e20),
        ("reflectance", np.nan),
        ("radar", -np.inf),
        ("radar", -200),
        ("12 bits", 65535),
        ("thermal", 0),
        ("kelvin", 0),
        ("CT", -3024),
    ],
)
def test_undeclared_no_data_does_not_count(name, filler):
    images = sensor(*SENSORS[name])
    for image in images:
        image[:30] = filler
    for image in images[::5]:
        image[:] = filler
    assert_fits(find_ranges(images), *SENSORS[name][:2])


def test_declared_no_data_and_transparent_pixels_do_not_count(tmp_path):
    for i, image in enumerate(sensor(*SENSORS["thermal"])[:8]):
        image[:20], image[40:] = 32123, 27000
        pixels = np.dstack([image, np.where(image == 27000, 0, 65535).astype(np.uint16)])
        tags = [(42113, "s", 0, "32123")]
        tifffile.imwrite(tmp_path / f"{i}.tif", pixels, photometric="minisblack", extrasamples=[2], extratags=tags)
    assert_fits(find_ranges(tmp_path), 29000, 31000)


@pytest.mark.parametrize("every", [1, 12])
@pytest.mark.parametrize("background", [0, 100])
def test_sparse_spots_are_not_clipped(background, every):
    random = np.random.default_rng(0)
    y, x = np.mgrid[:96, :96]
    images = [random.poisson(background, (96, 96)).astype(np.float64) for _ in range(48)]
    for image in images[::every]:
        for _ in range(2):
            image += random.uniform(1500, 5000) * np.exp(
                -((y - random.uniform(5, 90)) ** 2 + (x - random.uniform(5, 90)) ** 2) / 3
            )
    images = [image.astype(np.uint16) for image in images]
    [(low, high)] = find_ranges(images)
    assert 0 <= low <= np.quantile(images, 0.001) and np.max(images) <= high <= 2 * np.max(images)


def test_a_rare_bright_image_is_not_clipped():
    images = sensor(500, 4000, "uint16")
    images[7] = sensor(7000, 10000, "uint16")[7]
    [(low, high)] = find_ranges(images)
    assert low <= 500 and 10000 <= high <= 16383


@pytest.mark.parametrize(
    ("values", "span"), [((0, 0), (0, 1)), ((0, 1), (0, 1)), ((0, 65535), (0, 65535)), ((5000, 5000), (0, 5000))]
)
def test_masks_and_blank_images_have_a_range(values, span):
    assert find_ranges([np.where(scene > 0.5, *values).astype(np.uint16) for scene in SCENES]) == [span]


def test_images_of_nothing_but_nan_have_a_range():
    assert find_ranges([np.full((4, 4), np.nan, np.float32)]) == [(0, 1)]


def test_bands_share_a_range_unless_their_units_differ():
    bands = [sensor(low, high, "float32") for low, high in [(0, 4095), (0, 1000), (0, 1), (-27.5, 3.25)]]
    images = [np.dstack(planes) for planes in zip(*bands, strict=True)]
    assert find_ranges(images, [1, 0]) == [(0, 4095)]
    radar, counts, reflectance = find_ranges(images, [3, 0, 2])
    assert [counts, reflectance] == [(0, 4095), (0, 1)]
    assert_fits([radar], -27.5, 3.25)
    rgb = [image[..., :3] for image in images]
    assert find_ranges(rgb) == find_ranges(rgb, [0, 1, 2]) == [(0, 4095)]


def test_any_number_of_threads_finds_the_same():
    random = np.random.default_rng(0)
    images = [random.normal(random.normal(500, 99), 9, (8, 8, 2)) for _ in range(300)]
    assert find_ranges(images, [0, 1], threads=1) == find_ranges(images, [0, 1], threads=5)


def test_only_deep_images_count_however_few(tmp_path):
    Image.fromarray(picture(8, 8)).save(tmp_path / "0.jpg")
    for i in range(1, 1500):
        (tmp_path / f"{i}.jpg").hardlink_to(tmp_path / "0.jpg")
    Image.fromarray(picture(8, 8)).save(tmp_path / "700.png")
    (tmp_path / "701.tif").write_bytes(b"II*\0 cut off")
    assert find_ranges(tmp_path) == []
    Image.fromarray(sensor(*SENSORS["12 bits"])[0]).save(tmp_path / "702.png")
    assert find_ranges(tmp_path) == [(0, 4095)]
