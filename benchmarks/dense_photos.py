#!/usr/bin/env python3
"""Measures `tacit match` on photographs that SciPy has warped and on real camera pairs, and prints Markdown.

    benchmarks/dense_photos.py --train photos/train --photos photos/val
    benchmarks/dense_photos.py --load runs/flow --load dinov2-small --photos photos/val --stereo l.png r.png truth.npz

The error is the mean end-point error over every pixel whose true flow is known, hidden ones included, and then over
the pairs. OpenCV's DIS and Farneback are measured too, if OpenCV is installed.
"""

import argparse
import importlib
import importlib.util
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

PROGRAM = Path(os.environ.get("TACIT_BUILD", Path(__file__).resolve().parents[1] / "build")) / "bin/tacit"

Field = NDArray[np.float64]  # [height, width, channels]
Picture = NDArray[np.uint8]
Method = Callable[[Picture, Picture], Field]


@dataclass
class Pair:
    source: Picture
    target: Picture
    flow: Field  # NaN where it is not known.


def read_picture(path: Path) -> Picture:
    return np.asarray(Image.open(path).convert("RGB"))


def smooth_flow(shape: tuple[int, ...], motion: float, random: np.random.Generator) -> Field:
    """A shift plus a spline through 4x4 random vectors, with a mean length of `motion`."""
    knots = random.normal(size=2) + 0.5 * random.normal(size=(4, 4, 2))
    flow: Field = ndimage.zoom(knots, (shape[0] / 4, shape[1] / 4, 1), order=3, mode="nearest")
    return flow * (motion / float(np.linalg.norm(flow, axis=2).mean()))


def looked_up(field: Field, flow: Field) -> Field:
    y, x = np.indices(flow.shape[:2])
    places = [y + flow[..., 1], x + flow[..., 0]]
    return np.dstack(
        [ndimage.map_coordinates(band, places, order=3, mode="reflect") for band in field.transpose(2, 0, 1)]
    )


def warped(photo: Picture, motion: float, hard: bool, random: np.random.Generator) -> Pair:
    """A hard pair adds two ellipses that move on their own, and gives each image its own light, blur and noise."""
    target = photo.astype(np.float64)
    flow = smooth_flow(photo.shape, motion, random)
    source = looked_up(target, flow)
    y, x = np.indices(photo.shape[:2])
    for turn in (np.s_[::-1], np.s_[:, ::-1]) if hard else ():
        centre, radii = random.uniform(0.2, 0.8, 2) * photo.shape[:2], random.uniform(0.08, 0.2, 2) * min(y.shape)
        piece, own = photo[turn].astype(np.float64), smooth_flow(photo.shape, motion, random)
        in_target, in_source = (
            (np.hypot((y + move[..., 1] - centre[0]) / radii[0], (x + move[..., 0] - centre[1]) / radii[1]) < 1)[
                ..., None
            ]
            for move in (0 * own, own)
        )
        target, source = np.where(in_target, piece, target), np.where(in_source, looked_up(piece, own), source)
        flow = np.where(in_source, own, flow)

    def exposed(image: Field) -> Picture:
        if hard:
            image = ndimage.gaussian_filter(image, (*[random.uniform(0, 1)] * 2, 0)).clip(0, 255)
            image = 255 * (image / 255) ** random.uniform(0.8, 1.25) * random.uniform(0.75, 1.1)
            image = image * random.uniform(0.95, 1.05, 3) + random.normal(0, 4, image.shape)
        return image.round().clip(0, 255).astype(np.uint8)

    return Pair(exposed(source), exposed(target), flow)


def stereo(left: Path, right: Path, disparities: Path, motion: float) -> Pair:
    """A rectified pair, shrunk until its mean disparity is `motion`. Those that are 0 or not finite are not known."""
    stored = next(iter(np.load(disparities).values())) if disparities.suffix == ".npz" else Image.open(disparities)
    disparity = np.asarray(stored, np.float32)
    disparity = np.where(np.isfinite(disparity) & (disparity > 0), disparity, np.nan)
    height, width = disparity.shape
    zoom = motion / float(np.nanmean(disparity))
    size = (round(width * zoom), round(height * zoom))
    source, target = (
        np.asarray(Image.open(path).convert("RGB").resize(size, Image.Resampling.LANCZOS)) for path in (left, right)
    )
    across = -np.asarray(Image.fromarray(disparity).resize(size, Image.Resampling.NEAREST)) * size[0] / width
    return Pair(source, target, np.dstack([across, 0 * across]).astype(np.float64))


def pair_sets(options: argparse.Namespace) -> Iterator[tuple[str, list[Pair]]]:
    files = sorted(path for path in options.photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    photos = [read_picture(files[i]) for i in np.unique(np.linspace(0, len(files) - 1, options.count).astype(int))]
    for hard in (False, True):
        for motion in (2, 20):
            random = np.random.default_rng([motion, hard])
            name = f"{'Warp, pieces and light' if hard else 'Smooth warp'}, {motion} px"
            yield name, [warped(photo, motion, hard, random) for photo in photos]
    for left, right, disparities in options.stereo:
        for motion in (5, 20):
            yield f"{left.stem}, {motion} px", [stereo(left, right, disparities, motion)]


def tacit(*words: object) -> None:
    subprocess.run([PROGRAM, *map(str, words)], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def matcher(load: Path, folder: Path) -> Method:
    def match(source: Picture, target: Picture) -> Field:
        for name, picture in (("a.png", source), ("b.png", target)):
            Image.fromarray(picture).save(folder / name, compress_level=1)
        tacit("match", "--load", load, folder / "a.png", folder / "b.png", "--out", folder / "ab.flo")
        return np.fromfile(folder / "ab.flo", "<f4")[3:].reshape(*source.shape[:2], 2).astype(np.float64)

    return match


def opencv_methods() -> dict[str, Method]:
    if importlib.util.find_spec("cv2") is None:
        return {}
    cv2 = importlib.import_module("cv2")

    def on_grey(method: Method) -> Method:
        return lambda *pair: method(*(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in pair))

    return {
        "DIS": on_grey(lambda a, b: cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(a, b, None)),
        "Farneback": on_grey(lambda a, b: cv2.calcOpticalFlowFarneback(a, b, None, 0.5, 5, 15, 3, 5, 1.2, 0)),
    }


def mean_error(flow: Field, pair: Pair) -> float:
    return float(np.linalg.norm(flow - pair.flow, axis=2)[~np.isnan(pair.flow[..., 0])].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--photos", type=Path, required=True, help="photographs to warp")
    parser.add_argument("--count", type=int, default=20, help="how many of them, evenly spread (20)")
    parser.add_argument("--train", type=Path, help="train on these photographs, and measure the run and its start")
    parser.add_argument("--load", type=Path, action="append", default=[], help="a run or a ViT to measure")
    parser.add_argument("--stereo", type=Path, nargs=3, action="append", default=[], metavar=("LEFT", "RIGHT", "TRUTH"))
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        loads = {load.name: load for load in options.load}
        if options.train:
            start = time.perf_counter()
            tacit("dense", "--data", options.train, "--logdir", folder / "trained")
            print(f"`tacit dense` took {time.perf_counter() - start:.0f} s.\n")
            tacit("dense", "--data", options.train, "--steps", 1, "--lr", 0, "--no-score", "--logdir", folder / "start")
            loads = {"Trained": folder / "trained", "Untrained": folder / "start"} | loads
        methods = {name: matcher(load, folder) for name, load in loads.items()} | opencv_methods()
        methods["Zero flow"] = lambda source, _: np.zeros((*source.shape[:2], 2))

        print("| Pairs |", " | ".join(methods), "|\n|---|" + "--:|" * len(methods))
        seconds: dict[str, list[float]] = {name: [] for name in methods}
        for title, pairs in pair_sets(options):
            cells = []
            for name, method in methods.items():
                start = time.perf_counter()
                errors = [mean_error(method(pair.source, pair.target), pair) for pair in pairs]
                seconds[name].append((time.perf_counter() - start) / len(pairs))
                cells.append(f"{np.mean(errors):.2f}" + (f" ({max(errors):.2f})" if len(pairs) > 1 else ""))
            print(f"| {title} |", " | ".join(cells), "|", flush=True)
        print("| Seconds a warped pair |", " | ".join(f"{np.mean(row[:4]):.2f}" for row in seconds.values()), "|")
        print("\nThe worst pair's error is in brackets.")


if __name__ == "__main__":
    main()
