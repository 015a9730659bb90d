from typing import Literal, overload

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _core, _images
from ._arguments import StrPath
from ._images import Images
from ._process import InThisProcess

_Features = NDArray[np.float32]


class Encoder:
    """A trained trunk. `load` makes one."""

    def __init__(self, weights: StrPath, **settings: object) -> None:
        texts = _arguments.settings(settings)
        encoder = _core.Encoder(_arguments.path("weights", weights), texts)
        recorded = encoder.recorded_input()
        self._encoder = InThisProcess(encoder)
        self._reading = _images.Reading(lambda: recorded, texts)

    @overload
    def embed(self, images: Images, *, return_names: Literal[False] = False) -> _Features: ...
    @overload
    def embed(self, images: Images, *, return_names: Literal[True]) -> tuple[_Features, list[str]]: ...

    def embed(self, images: Images, *, return_names: bool = False) -> _Features | tuple[_Features, list[str]]:
        """Pooled features [rows, width], not normalised, and with `return_names` the image of each row.

        A ViT that was loaded with `features="patches"` gives its patch tokens instead, as [rows, h, w, width].

        `images` is the path of anything that --data accepts, a PIL image, an array or a tensor, or a list of files and
        such images. Only the first leaves unreadable images out; in a list they raise InputError. Arrays have their
        channels last or before the height, and are uint8, or floats from 0 to 1. Deeper integers are scaled as a file's
        samples are, and so are floats where the model has recorded its bands or range, or was given either.
        """
        if _images.is_path(images):
            features, names = self._encoder.get().embed(_arguments.path("images", images))
        elif _images.is_array(images):
            features, names = self._encoder.get().embed_images(_images.pixels("images", images, self._reading))
        else:
            features, names = self._encoder.get().embed_list(_images.listed("images", images, self._reading))
        return (features, names) if return_names else features


def load(weights: StrPath, **settings: object) -> Encoder:
    """A run folder, a checkpoint or pretrained weights. Settings are the flags of `tacit embed`: `device="cpu"`."""
    return Encoder(weights, **settings)
