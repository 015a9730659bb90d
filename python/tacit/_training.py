from collections.abc import Callable
from dataclasses import dataclass, field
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
    """What a training came to. The scores are named as --json names them, and accuracies are in percent."""

    step: int
    loss: float
    images_per_s: float
    checkpoint: Path | None
    scores: dict[str, float]
    verdict: str | None = None
    by_class: dict[str, dict[str, float]] = field(default_factory=dict)
    method: str = ""
    report: Path | None = None
    embeddings: Path | None = None
    start: str = ""
    kept: str = ""

    @property
    def folder(self) -> Path | None:
        """The run folder, which `load=` and `report` take."""
        return self.checkpoint.parent if self.checkpoint else None


def methods() -> list[str]:
    """The built-in methods, which `train` accepts beside "auto"."""
    return _core.methods()


def train(
    method: str = "moco",
    *,
    on_step: Callable[[Progress], object] | None = None,
    communicator: Any = None,
    **settings: object,
) -> Result:
    """Does what the command `tacit METHOD` does. Settings are its flags, with underscores: `image_size=96`.

    The method "auto" is `tacit train`, which gives the best model for the time, with a report and embeddings.
    Ctrl-C, or an exception from `on_step`, is raised once the run is saved, and the same call resumes it.
    With an mpi4py `communicator`, its ranks train together.
    """
    if not isinstance(method, str):
        raise TypeError(f"method must be one of {', '.join(methods())}, not a {type(method).__name__}.")
    if on_step is not None and not callable(on_step):
        raise TypeError(f"on_step must be callable, not {type(on_step).__name__}.")

    def report(*figures: Any) -> None:
        if on_step is not None:
            on_step(Progress(*figures))

    handle = _arguments.communicator(communicator)
    step, loss, speed, checkpoint, scores, verdict, by_class, chosen, page, embeddings, start, kept = _core.train(
        method, _arguments.settings(settings), report, handle
    )
    checkpoint, page, embeddings = (Path(path) if path else None for path in (checkpoint, page, embeddings))
    return Result(
        step, loss, speed, checkpoint, scores, verdict or None, by_class, chosen, page, embeddings, start, kept
    )
