"""What the commands return."""

import html
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


def _framed(page: Path) -> str:
    """A frame keeps a page's styles apart from a notebook's."""
    text = html.escape(page.read_text(encoding="utf-8"))
    return f'<iframe sandbox srcdoc="{text}" style="width:100%;height:48em;border:0"></iframe>'


@dataclass(frozen=True)
class Prediction:
    """An image's likeliest class, with a confidence from 0 to 1. An image in memory is called by its place.

    `probabilities` has every class's, by name, if they were asked for.
    """

    path: str
    label: str
    confidence: float
    probabilities: dict[str, float] | None = field(default=None, hash=False)


@dataclass(frozen=True)
class Neighbour:
    """An image that is like a query. The similarity is the cosine of their features."""

    query: str
    path: str
    similarity: float


@dataclass(frozen=True)
class LabelError:
    """A label in doubt. The score is a logarithm of odds, for the suggested class and against the label."""

    path: str
    label: str
    suggested: str
    score: float
    flagged: bool


@dataclass(frozen=True)
class Outlier:
    """An image that is unlike the others. The score is from 0 to 2."""

    path: str
    score: float
    flagged: bool
    blank: bool


@dataclass(frozen=True)
class Audit:
    """What is amiss in a data set. If it has a page, a notebook shows that inline.

    Each group of `near_duplicates` starts with the best to keep, and `leaks` has (train, val) pairs. `label_errors` and
    `outliers` have the worst first: all that are `flagged`, and in any case a tenth of the images.
    """

    images: int
    skipped: int
    near_duplicates: list[list[str]]
    leaks: list[tuple[str, str]]
    label_errors: list[LabelError]
    outliers: list[Outlier]
    clusters: list[list[str]] = field(repr=False)
    neighbour_recall: float
    page: Path | None
    table: Path | None

    def _repr_html_(self) -> str | None:
        return _framed(self.page) if self.page else None


@dataclass(frozen=True)
class Selection:
    """The images to label next, and their copies if `out` was given."""

    paths: list[str]
    copies: list[Path]


@dataclass(frozen=True)
class SetScores:
    """The scores on a set of images or pairs, named as --json names them. Accuracies are in percent."""

    images: int
    scores: dict[str, float]
    by_class: dict[str, dict[str, float]]


@dataclass(frozen=True)
class KnnScores(SetScores):
    """The scores of a vote by the `k` nearest neighbours."""

    k: int


@dataclass(frozen=True)
class Evaluation(SetScores):
    """A checkpoint's scores on each set, and as its own those on the first. The last three fields are for `watch`."""

    step: int
    sets: dict[str, SetScores]
    finished: bool
    scored: list[int]
    skipped: list[int]


@dataclass(frozen=True)
class Embedded:
    """The features that were written to `out`, and how many unreadable images were left out."""

    rows: int
    features: int
    skipped: int
    out: Path


@dataclass(frozen=True)
class Exported:
    """The file that was written, the number of features that its trunk gives, and an ONNX model's outputs."""

    format: str
    features: int
    out: Path
    outputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Report:
    """The HTML page about a run. A notebook shows it inline."""

    path: Path
    verdict: str | None

    def _repr_html_(self) -> str:
        return _framed(self.path)


@dataclass(frozen=True)
class Split:
    """The readable images of a training or validation split. Sizes are (height, width)."""

    usable: int
    unlabelled: int
    class_counts: list[int]
    smallest: tuple[int, int]
    median: tuple[int, int]
    largest: tuple[int, int]


@dataclass(frozen=True)
class DataCheck:
    """What a data set holds. `skipped` gives each unreadable image's reason, and `overlap` has (train, val) pairs."""

    classes: list[str]
    train: Split
    val: Split | None
    skipped: dict[str, str]
    duplicates: list[list[str]]
    overlap: list[tuple[str, str]]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Matches:
    """`flow` is [height, width, 2]: the move (x, y) from each pixel of the source to its match. `picture` is RGB.
    `kept` is [height, width], and true where the match holds in both directions."""

    flow: NDArray[np.float32] = field(repr=False)
    picture: NDArray[np.uint8] = field(repr=False)
    flow_file: Path | None
    picture_file: Path | None
    kept: NDArray[np.bool_] = field(repr=False)


@dataclass(frozen=True)
class Synthesised:
    """How many pairs were rendered, and the file that lists them."""

    pairs: int
    list: Path
