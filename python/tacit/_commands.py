"""The program's commands as functions. Their flags are keywords, with underscores for dashes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _arguments, _core, _images
from ._arguments import StrPath
from ._images import Image, Images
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


def _reading(texts: dict[str, str]) -> _images.Reading:
    return _images.Reading(lambda: _core.recorded_input(texts.get("load", "")), texts)


def predict(
    data: Images, *, load: StrPath | None = None, communicator: Any = None, **settings: object
) -> list[Prediction]:
    """Gives each image a class and a confidence, as `tacit predict` does.

    `data` is the path of anything that --data accepts, or images as `Encoder.embed` takes them. With
    `probabilities=True`, each result also has the probability of every class.
    """
    texts, ranks = _arguments.settings(settings | {"load": load}), _arguments.communicator(communicator)
    if _images.is_path(data):
        rows, classes, probabilities = _core.predict(texts | {"data": _arguments.path("data", data)}, ranks)
    else:
        rows, classes, probabilities = _core.predict_images(_images.listed("data", data, _reading(texts)), texts, ranks)
    if not classes:
        return [Prediction(*row) for row in rows]
    return [
        Prediction(path, label, confidence, dict(zip(classes, each, strict=True)))
        for (path, label, confidence), each in zip(rows, probabilities, strict=True)
    ]


def search(
    image: Images, *, data: StrPath, load: StrPath | None = None, communicator: Any = None, **settings: object
) -> list[Neighbour]:
    """Lists the images of `data` that are most like each query, nearest first, as `tacit search` does.

    `image` is a file or a folder of queries, or images as `Encoder.embed` takes them. A query's own file is
    left out. Features in a .npy file need no `load`.
    """
    texts, ranks = _arguments.settings(settings | {"load": load, "data": data}), _arguments.communicator(communicator)
    if _images.is_path(image):
        rows = _core.search(texts | {"image": _arguments.path("image", image)}, ranks)
    else:
        rows = _core.search_images(_images.listed("image", image, _reading(texts)), texts, ranks)
    return [Neighbour(*row) for row in rows]


def audit(data: StrPath, *, communicator: Any = None, **settings: object) -> Audit:
    """Finds near-duplicates, leaks, wrong labels and outliers, as `tacit audit` does.

    It writes its page and its table only if `out` is given.
    """
    texts = _arguments.settings(settings | {"data": data})
    images, skipped, groups, leaks, labels, outliers, clusters, recall, page, table = _core.audit(
        texts, _arguments.communicator(communicator)
    )
    doubts, strange = [LabelError(*row) for row in labels], [Outlier(*row) for row in outliers]
    files = (Path(page), Path(table)) if page else (None, None)
    return Audit(images, skipped, groups, leaks, doubts, strange, clusters, recall, *files)


def select(data: StrPath, *, count: int, communicator: Any = None, **settings: object) -> Selection:
    """Chooses the images to label next, as `tacit select` does. With `out`, it copies them into that folder."""
    texts = _arguments.settings(settings | {"data": data, "count": count})
    paths, copies = _core.select(texts, _arguments.communicator(communicator))
    return Selection(paths, [Path(copy) for copy in copies])


def knn(data: StrPath, *, communicator: Any = None, **settings: object) -> KnnScores:
    """Scores features by the vote of each image's nearest neighbours, as `tacit knn` does."""
    texts = _arguments.settings(settings | {"data": data})
    (images, scores, by_class), k = _core.knn(texts, _arguments.communicator(communicator))
    return KnnScores(images, scores, by_class, k)


def _one_of_several(val: object) -> str:
    """A path as an entry of --val, which has commas between its entries and may start each with NAME=."""
    path = _arguments.path("val", val)
    if "," in path:
        raise ValueError(f"val has {path}, and a path with a comma must be given alone.")
    return os.path.join(os.curdir, path) if "=" in path else path


def evaluate(load: StrPath, *, communicator: Any = None, **settings: object) -> Evaluation:
    """Scores a run as `tacit eval` does. `val` may be a list of paths, or a dict of them by name."""
    val = settings.get("val")
    if isinstance(val, Mapping):
        settings["val"] = ",".join(f"{name}={_one_of_several(path)}" for name, path in val.items())
    elif isinstance(val, list | tuple):
        settings["val"] = ",".join(_one_of_several(path) for path in val)
    texts = _arguments.settings(settings | {"load": load})
    (images, scores, by_class), step, sets, *watched = _core.evaluate(texts, _arguments.communicator(communicator))
    return Evaluation(images, scores, by_class, step, {name: SetScores(*set) for name, set in sets.items()}, *watched)


def embed(data: StrPath, *, load: StrPath, out: StrPath, communicator: Any = None, **settings: object) -> Embedded:
    """Writes each image's features to a .npy file, as `tacit embed` does. `Encoder.embed` returns them instead."""
    texts = _arguments.settings(settings | {"data": data, "load": load, "out": out})
    rows, features, skipped, path = _core.embed(texts, _arguments.communicator(communicator))
    return Embedded(rows, features, skipped, Path(path))


def export(load: StrPath, *, out: StrPath, **settings: object) -> Exported:
    """Writes a model for an ONNX runtime, or its trunk for PyTorch, as `tacit export` does."""
    kind, features, path, outputs = _core.export(_arguments.settings(settings | {"load": load, "out": out}), None)
    return Exported(kind, features, Path(path), tuple(outputs))


def report(run: StrPath, **settings: object) -> Report:
    """Writes one HTML page about a run folder, as `tacit report` does. A notebook shows the result inline."""
    path, verdict = _core.report(_arguments.settings(settings | {"run": run}), None)
    return Report(Path(path), verdict or None)


def check(data: StrPath, **settings: object) -> DataCheck:
    """Decodes every image, and says what the data holds and what is wrong with it, as `tacit check` does."""
    classes, train, val, *faults = _core.check(_arguments.settings(settings | {"data": data}), None)
    return DataCheck(classes, Split(*train), Split(*val) if val else None, *faults)


def match(source: Image, target: Image, *, load: StrPath, **settings: object) -> Matches:
    """Finds each pixel of one image in another, as `tacit match` does. It writes files only if `out` is given."""
    texts = _arguments.settings(settings | {"load": load})
    reading = _reading(texts)
    pair = _images.listed("source", source, reading) + _images.listed("target", target, reading)
    flow, picture, kept, *files = _core.match_images(pair, texts, None)
    flow_file, picture_file = (Path(file) if file else None for file in files)
    return Matches(flow, picture, flow_file, picture_file, kept[..., 0] != 0)


def synth(out: StrPath, **settings: object) -> Synthesised:
    """Renders pairs of a posed figure into a new folder, as `tacit synth` does."""
    pairs, listing = _core.synth(_arguments.settings(settings | {"out": out}), None)
    return Synthesised(pairs, Path(listing))
