"""Checks that name the argument, before it reaches C++."""

import numbers
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

StrPath = str | os.PathLike[str]

_WORD_LISTS = ("loss", "devices", "without")  # The settings that take several words. Others may take several numbers.


def path(name: str, value: object) -> str:
    if not isinstance(value, str | bytes | os.PathLike):
        raise TypeError(f"{name} must be a path, not {type(value).__name__}.")
    text = os.fsdecode(value)
    if "\0" in text:
        raise ValueError(f"{name} must not hold a null character.")
    return text


def whole(name: str, value: object, least: int = 0, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {type(value).__name__}.")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} is {value}, and must be from {least} to {most}.")
    return int(value)


def real(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}.")
    return float(value)


def settings(given: Mapping[str, object]) -> dict[str, str]:
    """As the command line would have them: a list has commas, a size an x, and a range a colon. None is left out."""

    def text(name: str, value: object) -> str:
        if isinstance(value, bool | np.bool_):
            return str(value).lower()
        if isinstance(value, numbers.Real):
            return str(value)
        if isinstance(value, str | bytes | os.PathLike):
            return path(name, value)
        if (
            isinstance(value, list | tuple)
            and value
            and (name in _WORD_LISTS or all(isinstance(each, numbers.Real) for each in value))
        ):
            separator = "x" if name.endswith("_size") else ":" if name.endswith("_range") else ","
            return separator.join(text(name, each) for each in value)
        raise TypeError(f"{name} must be a number, a bool, a string or a path, not {type(value).__name__}.")

    return {name: text(name, value) for name, value in given.items() if value is not None}


def communicator(value: Any) -> int | None:
    """The handle of one of mpi4py's communicators."""
    if value is not None and not hasattr(value, "Allreduce"):
        raise TypeError(f"communicator must be one of mpi4py's, not {type(value).__name__}.")
    return None if value is None else int(value.py2f())
