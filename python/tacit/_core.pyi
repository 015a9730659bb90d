from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Embedded = tuple[NDArray[np.float32], list[str]]
_Listed = list[str | NDArray[Any]]
_Command = Callable[[dict[str, str], int | None], tuple[Any, ...]]
_CommandOnImages = Callable[[_Listed, dict[str, str], int | None], tuple[Any, ...]]

class InputError(ValueError): ...
class OutOfMemory(InputError): ...  # noqa: N818

def version() -> str: ...
def methods() -> list[str]: ...
def recorded_input(weights: str, /) -> tuple[int, bool]: ...
def train(
    method: str, settings: dict[str, str], on_step: Callable[..., None], communicator: int | None, /
) -> tuple[Any, ...]: ...

# Each takes the settings and a communicator, and returns the members of its result in tacit/commands.h.
predict: _Command
search: _Command
audit: _Command
select: _Command
knn: _Command
evaluate: _Command
embed: _Command
export: _Command
report: _Command
check: _Command
synth: _Command
# The same, with images first.
predict_images: _CommandOnImages
search_images: _CommandOnImages
match_images: _CommandOnImages

class Encoder:
    def __init__(self, weights: str, settings: dict[str, str], /) -> None: ...
    def recorded_input(self) -> tuple[int, bool]: ...
    def embed(self, data: str, /) -> _Embedded: ...
    def embed_list(self, images: _Listed, /) -> _Embedded: ...
    def embed_images(self, images: NDArray[Any], /) -> _Embedded: ...

class Loader:
    def __init__(self, data: str, batch: int, views: list[dict[str, float]], /, *numbers: int) -> None: ...
    def steps_per_epoch(self) -> int: ...
    def classes(self) -> list[str]: ...
    def next(self) -> tuple[list[NDArray[np.uint8]], NDArray[np.int64], NDArray[np.int64]]: ...

class Device:
    def __init__(self, gpu: int, stream: int, threads: int, /) -> None: ...

class Precision(Enum):
    fp32 = 0
    bf16 = 1
    fp16 = 2

def info_nce_scratch_bytes(device: Device, rows: int, width: int, keys: int, queue: Precision, /) -> int: ...

# Each takes a Device, and then the members of its struct in tacit/kernels.h, with addresses for pointers.
l2_normalize: Callable[..., None]
l2_normalize_backward: Callable[..., None]
info_nce: Callable[..., None]
soft_assign: Callable[..., None]
soft_assign_backward: Callable[..., None]
sharpen: Callable[..., None]
sharpen_backward: Callable[..., None]
cross_entropy: Callable[..., None]
cross_entropy_backward: Callable[..., None]
