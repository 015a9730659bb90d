"""The data layer, through the library that probe.cpp builds, and pictures to try it on."""

import ctypes
import io
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from conftest import BUILD
from PIL import Image

LIBRARY = ctypes.CDLL(str(BUILD / "lib" / "libdata_probe.so"))
LIBRARY.probe_result.restype = ctypes.c_void_p

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
AXIS = np.dtype([("pixels", "i4"), ("begin", "f4"), ("length", "f4"), ("shift", "i4")])
STEP = np.dtype([("kind", "i4"), ("amount", "f4")])
PLAN = np.dtype(
    [
        ("offset", "i8"),
        ("row_bytes", "i4"),
        ("x", AXIS),
        ("y", AXIS),
        ("mirrored", "i4"),
        ("color_steps", "i4"),
        ("blur_sigma", "f4"),
        ("color", STEP, 6),
        ("solarized_levels", "i4"),
        ("equalized", "i4"),
        ("filter", "i4"),
    ],
    align=True,
)
DRAWN_VIEW = np.dtype([("box", "i4", 4), ("plan", PLAN)])
SAMPLE_TYPES = ["uint8", "uint16", "uint32", "int8", "int16", "int32", "float32", "float64"]


class Refused(Exception):
    """The message of an exception in C++."""


def call(name, *arguments) -> bytes:
    function = getattr(LIBRARY, f"probe_{name}")
    function.restype = ctypes.c_int64
    length = function(*arguments)
    if length < 0:
        raise Refused(os.fsdecode(ctypes.string_at(LIBRARY.probe_result(), -1 - length)))
    return ctypes.string_at(LIBRARY.probe_result(), length)


class Bands(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int), ("rgb", ctypes.c_bool), ("type", ctypes.c_uint8))


class Stored(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("bytes", ctypes.c_int64), ("size", ctypes.c_int * 2), ("bands", Bands))

    @classmethod
    def of(cls, image: bytes | np.ndarray) -> "Stored":
        """A file, or bare pixels."""
        if isinstance(image, bytes):
            return cls(image, len(image))
        height, width, count = np.atleast_3d(image).shape
        bands = Bands(count, count == 3, SAMPLE_TYPES.index(image.dtype.name))
        return cls(image.tobytes(), image.nbytes, (height, width), bands)


class Format(ctypes.Structure):
    _fields_ = (("bands", ctypes.c_char_p), ("ranges", ctypes.c_char_p), ("counts", ctypes.c_int * 3))

    @classmethod
    def of(cls, bands=(), ranges=(), stored=0) -> "Format":
        for_both_kinds = np.array([(*span, *span) for span in ranges], "f8")
        return cls(np.array(bands, "i4").tobytes(), for_both_kinds.tobytes(), (len(bands), len(ranges), stored))


def decode(image: bytes | np.ndarray, reduction=1, region=None, *, bands=(), ranges=(), stored=0) -> np.ndarray:
    """A picture, or else the levels of `bands`. `region` is top, left, height, width."""
    box = (ctypes.c_int * 4)(*region) if region else None
    format = Format.of(bands, ranges, stored)
    result = call("decode", ctypes.byref(Stored.of(image)), ctypes.byref(format), reduction, box)
    pixels = np.frombuffer(result[8:], np.uint16 if bands else np.uint8)
    return pixels.reshape(*np.frombuffer(result[:8], np.int32), len(bands) or 3)


def check_damaged_copies(whole: bytes) -> None:
    """Each decodes, or is refused with a reason."""
    random = np.random.default_rng(0)
    for _ in range(30):
        file = np.frombuffer(whole, np.uint8).copy()
        file[random.integers(0, len(file), 3)] = random.integers(0, 256, 3)
        try:
            assert decode(file.tobytes(), 1, (0, 0, 1, 1)).shape == (1, 1, 3)
        except Refused as reason:
            assert any(word in str(reason) for word in ("damaged", "truncated", "header", "not an image", "support"))


def stored_bands(file: bytes, verify=False) -> tuple[int, bool, str]:
    """How many there are, whether they start with RGB, and their type."""
    bands = Bands.from_buffer_copy(call("bands", ctypes.byref(Stored.of(file)), verify))
    return bands.count, bands.rgb, SAMPLE_TYPES[bands.type]


def find_ranges(data: Path | list[np.ndarray], bands=(), threads=1) -> list[tuple[float, float]]:
    folder, arrays = (os.fsencode(data), []) if isinstance(data, Path) else (None, data)
    images = (Stored * len(arrays))(*map(Stored.of, arrays))
    result = call("ranges", folder, images, len(images), ctypes.byref(Format.of(bands)), threads)
    return [(low, high) for low, high in np.frombuffer(result).reshape(-1, 2).tolist()]


def render(
    image: np.ndarray,
    size=None,
    box=None,
    mirrored=False,
    color=(),
    sigma=0.0,
    shift=(0, 0),
    solarized=0,
    equalized=False,
    resize="fast",
) -> np.ndarray:
    top, left, height, width = box or (0, 0, *image.shape[:2])
    size = size or (height, width)
    row_bytes = 3 * image.shape[1]
    steps = [*color, *[(0, 0)] * (6 - len(color))]
    axes = (width, 0, width, shift[1]), (height, 0, height, shift[0])
    effects = mirrored, len(color), sigma, steps, solarized, equalized
    kind = ("fast", "bilinear", "bicubic").index(resize)
    plan = np.array([(top * row_bytes + 3 * left, row_bytes, *axes, *effects, kind)], PLAN)
    return np.frombuffer(call("render", plan.tobytes(), image.tobytes(), *size), np.uint8).reshape(*size, 3)


def draw(height: int, width: int, count: int) -> np.ndarray:
    return np.frombuffer(call("draw", height, width, count), DRAWN_VIEW)


def first_batch(data: Path, batch: int, size, center_fraction=0.0) -> np.ndarray:
    result = call("batch", os.fsencode(data), batch, *size, ctypes.c_double(center_fraction))
    return np.frombuffer(result, np.uint8).reshape(batch, *size, 3)


@dataclass
class Opened:
    train: list = field(default_factory=list)  # Each image's name and class.
    val: list = field(default_factory=list)
    classes: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    fingerprint: str = ""


def open_dataset(data: Path, val="", root=None) -> Opened:
    """Names are given from `root`, which is `data` by default."""
    opened = Opened()
    for line in os.fsdecode(call("open", os.fsencode(data), os.fsencode(val))).splitlines():
        kind, name, label = line.split("\t")
        if kind == "fingerprint":
            opened.fingerprint = name
        elif kind in ("train", "val"):
            getattr(opened, kind).append((name.removeprefix(f"{root or data}/"), label))
        else:
            (opened.notes if kind == "note" else opened.classes).append(name)
    return opened


def picture(height=45, width=67, seed=0, channels=3) -> np.ndarray:
    """Smooth colours of every hue, with some noise."""
    random = np.random.default_rng(seed)
    coarse = random.integers(0, 256, (channels, 5, 7), np.uint8)
    planes = [Image.fromarray(plane).resize((width, height), Image.Resampling.BICUBIC) for plane in coarse]
    return np.clip(np.stack(planes, -1) + random.normal(0, 8, (height, width, channels)), 0, 255).astype(np.uint8)


def encode(image, format: str, **options) -> bytes:
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, format, **options)
    return file.getvalue()


def distance(a, b) -> float:
    """The largest difference, in levels."""
    assert np.shape(a) == np.shape(b)
    return float(np.abs(np.asarray(a, np.float64) - np.asarray(b, np.float64)).max())
