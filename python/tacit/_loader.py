from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import StrPath, path, real, whole
from ._process import InThisProcess


@dataclass(frozen=True, kw_only=True)
class View:
    """How one view is drawn from an image. The defaults are MoCo v2's."""

    size: int | tuple[int, int] | None = None  # Height and width. None: what suits the data.
    min_area: float = 0.2  # Of the random crop, as shares of the image.
    max_area: float = 1
    # Probabilities.
    flip: float = 0.5
    jitter: float = 0.8
    grey: float = 0.2
    blur: float = 0.5
    solarize: float = 0
    # The jitter's strengths, as in torchvision's ColorJitter.
    brightness: float = 0.4
    contrast: float = 0.4
    saturation: float = 0.4
    hue: float = 0.1


class Batch(NamedTuple):
    """Arrays that are yours to keep. `torch.from_dlpack` and its like take them without a copy."""

    views: list[NDArray[np.uint8]]  # Each is RGB [rows, height, width, 3].
    labels: NDArray[np.int64]  # Places in `Loader.classes`, or -1.
    indices: NDArray[np.int64]  # Places in the data set.


def _numbers_of(name: str, view: object) -> dict[str, float]:
    if not isinstance(view, View):
        raise TypeError(f"{name} must be a tacit.View, not {type(view).__name__}.")
    sides = view.size if isinstance(view.size, tuple | list) and len(view.size) == 2 else (view.size, view.size)
    height, width = (0 if view.size is None else whole(f"{name}.size", side, 1, 4096) for side in sides)
    rest = {key: real(f"{name}.{key}", value) for key, value in vars(view).items() if key != "size"}
    return rest | {"height": height, "width": width}


class Loader:
    """Augmented batches of anything that --data accepts, made ahead on threads of its own.

    Each loop over it runs to the end of the current epoch, which drops its last partial batch. A batch is a function
    of the seed and the step. `batch` counts the rows of all `ranks`, and 0 `threads` is one for each core.
    """

    def __init__(
        self,
        data: StrPath,
        batch: int = 256,
        views: Sequence[View] = (View(), View()),
        *,
        seed: int = 0,
        first_step: int = 0,
        rank: int = 0,
        ranks: int = 1,
        threads: int = 0,
        cache_mib: int = 1024,
    ) -> None:
        if not isinstance(views, Sequence):
            raise TypeError(f"views must be a list of tacit.View, not {type(views).__name__}.")
        self._step = whole("first_step", first_step, most=2**62)
        loader = _core.Loader(
            path("data", data),
            whole("batch", batch, 1),
            [_numbers_of(f"views[{i}]", view) for i, view in enumerate(views)],
            whole("seed", seed, most=2**64 - 1),
            self._step,
            whole("rank", rank),
            whole("ranks", ranks, 1),
            whole("threads", threads),
            whole("cache_mib", cache_mib),
        )
        self._loader = InThisProcess(loader)

    @property
    def classes(self) -> list[str]:
        """The names of the classes that a batch's labels count in."""
        return self._loader.get().classes()

    def __len__(self) -> int:
        """Steps in an epoch."""
        return self._loader.get().steps_per_epoch()

    def __iter__(self) -> Iterator[Batch]:
        while True:
            self._step += 1
            yield Batch(*self._loader.get().next())
            if self._step % len(self) == 0:
                return
