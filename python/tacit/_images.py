"""From the forms that images have in Python to files and 8-bit RGB arrays, which the library takes."""

import copy
import os
from collections.abc import Iterable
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
Listed = list[str | NDArray[np.uint8]]


def is_path(value: object) -> TypeGuard[StrPath]:
    return isinstance(value, str | bytes | os.PathLike)


def is_array(value: object) -> bool:
    """An array of file names or of objects counts as a list."""
    return hasattr(value, "__dlpack_device__") and not (isinstance(value, np.ndarray) and value.dtype.kind in "SUTO")


def _is_pillow(value: object) -> bool:
    return hasattr(value, "getexif") and hasattr(value, "convert")


def _from_pillow(name: str, image: Any) -> NDArray[Any]:
    """As tacit reads a file: upright, on white where it is transparent, and with 16 bits scaled to 8."""
    from PIL import Image, ImageOps  # Whoever has such an image has Pillow.

    image = ImageOps.exif_transpose(image)
    if image.mode == "F":
        return np.asarray(image)
    if image.mode.startswith("I"):
        levels = np.asarray(image)
        if image.mode == "I" and levels.size and not 0 <= levels.min() <= levels.max() <= 65535:
            raise ValueError(f"{name} has values beyond 16 bits. Scale it to floats from 0 to 1.")
        if image.mode == "I" and levels.size and 0 < levels.max() <= 255:
            raise ValueError(f'{name} may have 8 bits or 16. Convert it to the mode "L" or "I;16".')
        return np.where(levels == image.info.get("transparency"), 255, np.rint(levels / 257)).astype(np.uint8)
    if image.mode == "La":
        image = image.convert("LA")
    if image.mode in ("RGBA", "RGBa", "LA", "PA") or "transparency" in image.info:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def _from_tensor(name: str, tensor: Any) -> NDArray[Any]:
    if str(getattr(tensor, "dtype", "")) == "torch.bfloat16":  # NumPy has no such type.
        tensor = tensor.float()
    try:
        return np.from_dlpack(tensor.detach() if hasattr(tensor, "detach") else tensor)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"{name} must be uint8 or floats in main memory: {error}") from None


def _levels(name: str, array: NDArray[Any]) -> NDArray[np.uint8]:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind != "f":
        raise TypeError(f"{name} must be uint8 from 0 to 255, or floats from 0 to 1, not {array.dtype}.")
    least, most = float(array.min()), float(array.max())
    if not (least >= -0.5 / 255 and most <= 255.5 / 255):
        raise ValueError(
            f"{name} has values from {least:g} to {most:g}, and floats must be from 0 to 1. Divide levels by 255, "
            "clip any overshoot, and leave standardising to tacit."
        )
    return np.asarray(np.rint(np.clip(array, 0, 1, dtype=np.float32) * 255), np.uint8)


def pixels(name: str, value: Any) -> NDArray[np.uint8]:
    """One image or a batch of them, as [count, height, width, 3]."""
    if _is_pillow(value):
        array = _from_pillow(name, value)
    else:
        array = value if isinstance(value, np.ndarray) else _from_tensor(name, value)
    shape = list(array.shape)
    if array.ndim == 2:
        array = array[:, :, None]
    if array.ndim == 3:
        array = array[None]
    if array.ndim == 4 and array.shape[3] not in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim != 4 or array.shape[3] not in (1, 3) or array.size == 0:
        raise ValueError(
            f"{name} must be [count, height, width, 3] and not empty, and is {shape}. The channels may also come "
            "before the height, there may be one, and a single image needs no count."
        )
    return np.ascontiguousarray(np.broadcast_to(_levels(name, array), (*array.shape[:3], 3)))


def listed(name: str, images: object) -> Listed:
    """One file or image, a batch, or an iterable of those."""

    def one(name: str, image: object) -> str | NDArray[np.uint8]:
        if is_array(image) or _is_pillow(image):
            return pixels(name, image)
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
