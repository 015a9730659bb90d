#!/usr/bin/env python3
"""Times a second `tacit search` of many images, and `tacit audit` of many stored features, all of them made up."""

import argparse
import csv
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

WIDTH, CHECKED = 384, 1000


def timed(program: Path, folder: Path, *words: object) -> tuple[float, Any]:
    command = [str(word) for word in (program, *words, "--device", "cpu", "--json")]
    environment = os.environ | {"TACIT_STORE": str(folder / "store")}
    start = time.perf_counter()
    printed = subprocess.check_output(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start, json.loads(printed)


def time_search(program: Path, folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for i in range(count):
        (folder / f"images/{i % 100}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(folder / f"images/{i % 100}/{i}.jpg")
    # The network sees few pixels only so that the first search ends in minutes.
    search = ("search", "--load", "dinov2-small", "--image-size", 28, "--data", "images", "images/0/0.jpg")
    first, found = timed(program, folder, *search)
    later = []
    for _ in range(5):
        Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(folder / "new.jpg")
        seconds, again = timed(program, folder, *search, "new.jpg")
        if [row["path"] for row in again["neighbours"][:10]] != [row["path"] for row in found["neighbours"]]:
            raise SystemExit("the stored features gave another answer")
        later.append(f"{seconds:.2f}")
    print(f"search of {count} images: {first:.0f} s at first, and then with a new query", *later, "s")


def made_up_features(rows: int, clusters: int, decay: float) -> tuple[np.ndarray, np.ndarray]:
    """Gaussian clusters, as far apart as they are wide. The spread falls from axis to axis, as a network's does."""
    random = np.random.default_rng(0)
    spread = (np.arange(WIDTH, dtype=np.float32) + 5) ** -decay
    turn = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0].astype(np.float32)
    labels = random.integers(0, clusters, rows)
    features = random.standard_normal((rows, WIDTH), np.float32)
    features += random.standard_normal((clusters, WIDTH), np.float32)[labels]
    features = features @ (spread[:, None] * turn)
    return features / np.linalg.norm(features, axis=1, keepdims=True), labels


def time_audit(program: Path, folder: Path, rows: int, clusters: int, decay: float) -> float:
    features, labels = made_up_features(rows, clusters, decay)
    np.save(folder / "rows.npy", features)
    (folder / "rows.csv").write_text("path,label\n" + "".join(f"{row},{label}\n" for row, label in enumerate(labels)))
    seconds, found = timed(program, folder, "audit", "rows.npy")
    with (folder / "audit.csv").open() as table:
        nearest = [int(line["nearest"]) for line in csv.DictReader(table)]
    checked = np.random.default_rng(1).permutation(rows)[:CHECKED]
    truth = [np.argpartition(features[block] @ features.T, -2)[:, -2:] for block in np.array_split(checked, 20)]
    right = np.mean([nearest[row] in best for row, best in zip(checked, np.concatenate(truth), strict=True)])
    print(
        f"audit of {rows} rows: {seconds:.0f} s; {found['neighbour_recall']:.1%} of the 16 neighbours by its own "
        f"sample, and {right:.1%} of the nearest by NumPy's",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["search", "audit"])
    parser.add_argument("--images", type=int, default=100_000, help="an audit is also timed on ten times as many")
    parser.add_argument("--clusters", type=int, default=1000)
    parser.add_argument("--decay", type=float, default=0.6, help="0 makes the clusters round, which is the hardest")
    parser.add_argument("--tacit", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/tacit")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        if args.command == "search":
            return time_search(args.tacit.resolve(), Path(folder), args.images)
        small, large = (
            time_audit(args.tacit.resolve(), Path(folder), rows, args.clusters, args.decay)
            for rows in (args.images, 10 * args.images)
        )
        print(f"ratio {large / small:.1f}")


if __name__ == "__main__":
    main()
