"""tacit learns image representations from few labels or none.

Messages go to the logger "tacit". The losses for PyTorch are in `tacit.torch`.
"""

from . import _core
from ._core import InputError, OutOfMemory
from ._encoder import Encoder, load
from ._loader import Batch, Loader, View
from ._training import Progress, Result, methods, train

__all__ = [
    "Batch",
    "Encoder",
    "InputError",
    "Loader",
    "OutOfMemory",
    "Progress",
    "Result",
    "View",
    "load",
    "methods",
    "train",
]
__version__ = _core.version()
