"""tacit learns image representations from few labels or none.

Messages go to the logger "tacit". The losses for PyTorch are in `tacit.torch`.
"""

from . import _core
from ._commands import check, embed, evaluate, export, knn, match, predict, report, search, synth
from ._core import InputError, OutOfMemory
from ._encoder import Encoder, load
from ._loader import Batch, Loader, View
from ._results import (
    DataCheck,
    Embedded,
    Evaluation,
    Exported,
    KnnScores,
    Matches,
    Neighbour,
    Prediction,
    Report,
    SetScores,
    Split,
    Synthesised,
)
from ._training import Progress, Result, methods, train

__all__ = [
    "Batch",
    "DataCheck",
    "Embedded",
    "Encoder",
    "Evaluation",
    "Exported",
    "InputError",
    "KnnScores",
    "Loader",
    "Matches",
    "Neighbour",
    "OutOfMemory",
    "Prediction",
    "Progress",
    "Report",
    "Result",
    "SetScores",
    "Split",
    "Synthesised",
    "View",
    "check",
    "embed",
    "evaluate",
    "export",
    "knn",
    "load",
    "match",
    "methods",
    "predict",
    "report",
    "search",
    "synth",
    "train",
]
__version__ = _core.version()
