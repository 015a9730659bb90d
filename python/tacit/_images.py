"""From the forms that images have in Python to files and arrays of samples, which the library takes."""

import copy
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import NDArray

from . import _arguments
from ._arguments import StrPath


class ArrayLike(Protocol):
    """An array of NumPy's, or a tensor in main memory."""

    def __dlpack_device__(self) -> Any: ...


class PillowImage(Protocol):
    def getexif(self) -> Any: ...


Image = StrPath | ArrayLike | PillowImage
Images = Image | Iterable[Image]
Listed = list[str | NDArray[Any]]

_SAMPLE_TYPES = {np.dtype(name) for name in ("u1", "u2", "u4", "i1", "i2", "i4", "f4", "f8")}


@dataclass
class Reading:
    """How a model reads arrays, given its settings. `recorded` is asked only about arrays that leave room for doubt."""

    recorded: Callable[[], tuple[int, bool]]
    settings: Mapping[str, str]

    @functools.cached_property
    def _input(self) -> tuple[int, bool]:
        return self.recorded()

    @property
    def picks_bands(self) -> bool:
        return "bands" in self.settings

    @property
    def bands(self) -> int:
        """That each image has, or 0 where they are pictures or the number is not known."""
        if not self.picks_bands:
            return self._input[0]
        stored = self.settings["bands"].partition("/")[2]
        return int(stored) if stored.isdecimal() else 0

    @property
    def takes_samples(self) -> bool:
        """Floats are then scaled as those of a file are. Otherwise they are a picture's levels."""
        return self.picks_bands or "pixel_range" in self.settings or any(self._input)


def is_path(value: object) -> TypeGuard[StrPath]:
    return isinstance(value, str | bytes | os.PathLike)


def is_array(value: object) -> bool:
    """An array of file names or of objects counts as a list."""
    return hasattr(value, "__dlpack_device__") and not (isinstance(value, np.ndarray) and value.dtype.kind in "SUTO")


def _is_pillow(value: object) -> bool:
    return hasattr(value, "getexif") and hasattr(value, "convert")


def _from_pillow(name: str, image: Any) -> NDArray[Any]:
    """As tacit reads a file: upright, and on white where it is transparent."""
    from PIL import Image, ImageOps  # Whoever has such an image has Pillow.

    image = ImageOps.exif_transpose(image)
    if image.mode == "F":
        return np.asarray(image)
    if image.mode.startswith("I"):
        levels = np.asarray(image)
        if image.mode == "I" and levels.size and levels.min() >= 0 and 0 < levels.max() <= 255:
            raise ValueError(f'{name} may have 8 bits or 16. Convert it to the mode "L" or "I;16".')
        return np.where(levels == image.info.get("transparency"), np.iinfo(levels.dtype).max, levels)
    if image.mode == "La":
        image = image.convert("LA")
    if image.mode in ("RGBA", "RGBa", "LA", "P", "PA") or "transparency" in image.info:  # A palette may hold alpha.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def _from_tensor(name: str, tensor: Any) -> NDArray[Any]:
    if str(getattr(tensor, "dtype", "")) == "torch.bfloat16":  # NumPy has no such type.
        tensor = tensor.float()
    try:
        return np.from_dlpack(tensor.detach() if hasattr(tensor, "detach") else tensor)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"{name} must be integers or floats in main memory: {error}") from None


def _samples(name: str, array: NDArray[Any], reading: Reading) -> NDArray[Any]:
    array = array.astype(np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("="), copy=False)
    if array.dtype not in _SAMPLE_TYPES:
        raise TypeError(f"{name} must be uint8, other integers of up to 32 bits, or floats, not {array.dtype}.")
    if array.dtype.kind != "f" or reading.takes_samples:
        return array
    least, most = float(array.min()), float(array.max())
    if not (least >= -0.5 / 255 and most <= 255.5 / 255):
        raise ValueError(
            f"{name} has values from {least:g} to {most:g}, and floats must be from 0 to 1. Divide levels by 255, "
            "clip any overshoot, and leave standardising to tacit. For a sensor's samples, give pixel_range."
        )
    return np.asarray(np.rint(np.clip(array, 0, 1, dtype=np.float32) * 255), np.uint8)


def _with_bands_last(batch: NDArray[Any], reading: Reading) -> NDArray[Any] | None:
    """None if neither the first axis of an image nor the last can be its bands."""
    first, last = batch.shape[1], batch.shape[3]
    planar = batch.transpose(0, 2, 3, 1)
    if last in (1, 3) or last == reading.bands:
        return batch
    if first in (1, 3, reading.bands):
        return planar
    if reading.picks_bands and reading.bands == 0:
        return batch if last <= first else planar
    return None


def pixels(name: str, value: Any, reading: Reading) -> NDArray[Any]:
    """One image or a batch of them, as [count, height, width, bands]."""
    if _is_pillow(value):
        array = _from_pillow(name, value)
    else:
        array = value if isinstance(value, np.ndarray) else _from_tensor(name, value)
    shape = list(array.shape)
    if array.ndim == 2:
        array = array[:, :, None]
    if array.ndim == 3:
        array = array[None]
    batch = _with_bands_last(array, reading) if array.ndim == 4 and array.size else None
    if batch is None:
        raise ValueError(
            f"{name} must be [count, height, width, {reading.bands or 3}] and not empty, and is {shape}. The channels "
            "may also come before the height, and a single image needs no count. For other bands, give bands."
        )
    return np.ascontiguousarray(_samples(name, batch, reading))


def listed(name: str, images: object, reading: Reading) -> Listed:
    """One file or image, a batch, or an iterable of those."""

    def one(name: str, image: object) -> str | NDArray[Any]:
        if is_array(image) or _is_pillow(image):
            return pixels(name, image, reading)
        if not is_path(image):
            raise TypeError(f"{name} must be a path, a PIL image or an array, not {type(image).__name__}.")
        return _arguments.path(name, image)

    if is_path(images) or is_array(images) or hasattr(images, "read") or not isinstance(images, Iterable):
        return [one(name, images)]
    entries = (one(f"{name}[{i}]", image) for i, image in enumerate(images))
    # A camera or a video reader may yield one buffer again and again.
    kept = list(entries if isinstance(images, list | tuple) else map(copy.copy, entries))
    if not kept:
        raise ValueError(f"{name} is empty.")
    return kept
