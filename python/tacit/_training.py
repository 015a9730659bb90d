from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _arguments, _core


@dataclass(frozen=True)
class Progress:
    """A finished step. Steps and epochs count from 1."""

    step: int
    last_step: int
    epoch: int
    rate: float
    metrics: dict[str, float]


@dataclass(frozen=True)
class Result:
    step: int
    loss: float
    images_per_s: float
    checkpoint: Path | None
    scores: dict[str, float]
    verdict: str | None = None


def methods() -> list[str]:
    """What `train` accepts."""
    return _core.methods()


def train(
    method: str = "moco",
    *,
    on_step: Callable[[Progress], object] | None = None,
    communicator: Any = None,
    **settings: object,
) -> Result:
    """Does what the command `tacit METHOD` does. Settings are its flags, with underscores: `image_size=96`.

    Ctrl-C, or an exception from `on_step`, is raised once the run is saved, and the same call resumes it.
    With an mpi4py `communicator`, its ranks train together.
    """
    if not isinstance(method, str):
        raise TypeError(f"method must be one of {', '.join(methods())}, not a {type(method).__name__}.")
    if on_step is not None and not callable(on_step):
        raise TypeError(f"on_step must be callable, not {type(on_step).__name__}.")
    if communicator is not None and not hasattr(communicator, "Allreduce"):
        raise TypeError(f"communicator must be one of mpi4py's, not {type(communicator).__name__}.")

    def report(*figures: Any) -> None:
        if on_step is not None:
            on_step(Progress(*figures))

    handle = None if communicator is None else communicator.py2f()
    step, loss, speed, path, scores, verdict = _core.train(method, _arguments.settings(settings), report, handle)
    return Result(step, loss, speed, Path(path) if path else None, scores, verdict or None)
