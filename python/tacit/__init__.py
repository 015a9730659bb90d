"""tacit learns image representations from few labels or none.

Messages go to the logger "tacit". The losses for PyTorch are in `tacit.torch`.
"""

from . import _core
from ._commands import audit, check, embed, evaluate, export, knn, match, predict, report, search, select, synth
from ._core import InputError, OutOfMemory
from ._encoder import Encoder, load
from ._loader import Batch, Loader, View
from ._results import (
    Audit,
    DataCheck,
    Embedded,
    Evaluation,
    Exported,
    KnnScores,
    LabelError,
    Matches,
    Neighbour,
    Outlier,
    Prediction,
    Report,
    Selection,
    SetScores,
    Split,
    Synthesised,
)
from ._training import Progress, Result, methods, train

__all__ = [
    "Audit",
    "Batch",
    "DataCheck",
    "Embedded",
    "Encoder",
    "Evaluation",
    "Exported",
    "InputError",
    "KnnScores",
    "LabelError",
    "Loader",
    "Matches",
    "Neighbour",
    "OutOfMemory",
    "Outlier",
    "Prediction",
    "Progress",
    "Report",
    "Result",
    "Selection",
    "SetScores",
    "Split",
    "Synthesised",
    "View",
    "audit",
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
    "select",
    "synth",
    "train",
]
__version__ = _core.version()
