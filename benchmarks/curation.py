#!/usr/bin/env python3
"""Plants faults among photographs, and counts those that `tacit audit` finds. Then scores `tacit select`.

PHOTOS has train/ and val/, each with a folder for each class. FOREIGN is a batch of CIFAR-10's binary files.
The peers are scikit-learn's recipes, on the same features.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

COPIES, FOREIGNERS, LABELS = 48, 8, 10
Random = np.random.Generator


def cropped(image: Image.Image, random: Random, least: float) -> Image.Image:
    shares = random.uniform(least, least + 0.2, 2)
    corner = random.uniform(0, 1 - shares) * image.size
    left, top, right, bottom = (int(edge) for edge in (*corner, *(corner + shares * image.size)))
    return image.crop((left, top, right, bottom))


def jittered(image: Image.Image, random: Random) -> Image.Image:
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(random.uniform(0.6, 1.4))
    return image


def with_other_hues(image: Image.Image, random: Random) -> Image.Image:
    hue, *rest = image.convert("HSV").split()
    turn = int(random.integers(20, 236))
    return Image.merge("HSV", [hue.point(lambda level: (level + turn) % 256), *rest]).convert("RGB")


def near_copy(image: Image.Image, kind: int, random: Random) -> tuple[Image.Image, int]:
    """One of eight kinds, and the quality to save it at."""
    kinds: list[Callable[[], tuple[Image.Image, int]]] = [
        lambda: (ImageOps.scale(image, random.uniform(0.25, 0.6)), 90),
        lambda: (image, int(random.integers(8, 35))),
        lambda: (cropped(image, random, 0.75), 90),
        lambda: (cropped(image, random, 0.55), 90),
        lambda: (jittered(image, random), 90),
        lambda: (with_other_hues(image, random), 90),
        lambda: (ImageOps.mirror(image.convert("L")), 90),
        lambda: (ImageOps.scale(jittered(cropped(image, random, 0.75), random), 0.6), 40),
    ]
    return kinds[kind % len(kinds)]()


def classifier() -> LogisticRegression:
    return LogisticRegression(C=100, class_weight="balanced", max_iter=1000)


class Trials:
    def __init__(self, program: Path, photos: Path, foreign: Path, folder: Path) -> None:
        self.program, self.photos, self.folder = program, photos, folder
        self.paths, self.features = self.embed(photos)
        self.labels = np.array([Path(path).parent.name for path in self.paths])
        self.trains = np.array([Path(path).parents[1].name == "train" for path in self.paths])
        self.foreign = np.fromfile(foreign, np.uint8).reshape(-1, 3073)[:, 1:].reshape(-1, 3, 32, 32)

    def tacit(self, *words: object) -> Any:
        environment = os.environ | {"TACIT_STORE": str(self.folder / "store")}
        command = [str(word) for word in (self.program, *words, "--json")]
        return json.loads(subprocess.check_output(command, cwd=self.folder, env=environment, stderr=subprocess.DEVNULL))

    def embed(self, images: Path) -> tuple[list[str], np.ndarray]:
        self.tacit("embed", "--load", "dinov2-small", "--data", images, "--out", "features.npy")
        features = np.load(self.folder / "features.npy")
        with (self.folder / "features.csv").open() as table:
            return [row["path"] for row in csv.DictReader(table)], features / np.linalg.norm(features, axis=1)[:, None]

    def lay_out(self, name: str, labels: np.ndarray, rows: Any = None) -> list[Path]:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        files = []
        for row in range(len(labels)) if rows is None else rows:
            files.append(self.folder / name / labels[row] / f"{row}.jpg")
            files[-1].parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.paths[row], files[-1])
        return files

    def copies(self, random: Random) -> dict[str, float]:
        files = self.lay_out("set", self.labels)
        pairs = []
        for kind, row in enumerate(random.permutation(len(files))[:COPIES]):
            image, quality = near_copy(Image.open(files[row]).convert("RGB"), kind, random)
            pairs.append((str(files[row]), str(files[row].with_stem(f"copy-{row}"))))
            image.save(pairs[-1][1], quality=quality)
        groups = self.tacit("audit", self.folder / "set")["near_duplicates"]
        group_of = {path: number for number, group in enumerate(groups) for path in group}
        others = set(map(str, files)) - {original for original, _ in pairs}
        grouped = [group_of.get(original, -1) == group_of.get(copy, -2) for original, copy in pairs]
        return {
            "near-copies grouped, %": 100 * float(np.mean(grouped)),
            "other images in a group, %": 100 * len(others & group_of.keys()) / len(others),
        }

    def wrong_labels(self, random: Random) -> dict[str, float]:
        changed, labels = random.permutation(len(self.labels))[: len(self.labels) // 20], self.labels.copy()
        classes = np.unique(labels)
        for row in changed:
            labels[row] = random.choice(classes[classes != labels[row]])
        self.lay_out("set", labels)
        suspects = self.tacit("audit", "set")["label_errors"][: len(changed)]
        ours = {int(Path(suspect["path"]).stem): suspect["suggested"] for suspect in suspects}
        chances = cross_val_predict(classifier(), self.features, labels, method="predict_proba")
        theirs = np.argsort(chances[labels[:, None] == classes])[: len(changed)]
        return {
            "changed labels found, %": 100 * float(np.isin(changed, list(ours)).mean()),
            "  and rightly suggested, %": 100 * float(np.mean([ours.get(row) == self.labels[row] for row in changed])),
            "  by cross-validation, %": 100 * float(np.isin(changed, theirs).mean()),
        }

    def foreigners(self, random: Random) -> dict[str, float]:
        files = self.lay_out("set", self.labels)
        shutil.rmtree(self.folder / "foreign", ignore_errors=True)
        (self.folder / "foreign").mkdir()
        for row in random.permutation(len(self.foreign))[:FOREIGNERS]:
            for folder in (self.folder / "foreign", files[random.integers(len(files))].parent):
                Image.fromarray(self.foreign[row].transpose(1, 2, 0)).save(folder / f"foreign-{row}.png")
        ours = self.tacit("audit", "set")["outliers"][: 2 * FOREIGNERS]
        features = np.concatenate([self.features, self.embed(self.folder / "foreign")[1]])
        theirs = np.argsort(np.sort(features @ features.T)[:, -11:-1].mean(1))[: 2 * FOREIGNERS]
        return {
            "foreign images in the top 16": sum("foreign-" in outlier["path"] for outlier in ours),
            "  by 10 neighbours' cosines": int((theirs >= len(files)).sum()),
        }

    def top1(self, rows: Any) -> float:
        fitted = classifier().fit(self.features[rows], self.labels[rows])
        return 100 * float(fitted.score(self.features[~self.trains], self.labels[~self.trains]))

    def selection(self, random: Random) -> dict[str, float]:
        def select(*more: object) -> list[int]:
            flags = ("--data", self.photos, "--count", LABELS, "--seed", random.integers(1 << 30))
            return [self.paths.index(path) for path in self.tacit("select", *flags, *more)["paths"]]

        pool, first = np.flatnonzero(self.trains), select()
        self.lay_out("labelled", self.labels, first)
        centres = KMeans(LABELS, n_init=8, random_state=random.integers(1 << 30)).fit(self.features[pool])
        draws = [random.permutation(pool) for _ in range(20)]
        return {
            "top-1 of 10 selected labels": self.top1(first),
            "  nearest to k-means centres": self.top1(pool[centres.transform(self.features[pool]).argmin(0)]),
            "  at random": float(np.mean([self.top1(draw[:LABELS]) for draw in draws])),
            "top-1 with 10 more selected": self.top1(first + select("--labeled", "labelled")),
            "  20 at random": float(np.mean([self.top1(draw[: 2 * LABELS]) for draw in draws])),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("foreign", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tacit", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/tacit")
    args = parser.parse_args()

    figures = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(args.tacit.resolve(), args.photos.resolve(), args.foreign, Path(folder))
        for trial in (trials.copies, trials.wrong_labels, trials.foreigners, trials.selection):
            for seed in range(args.seeds):
                for name, value in trial(np.random.default_rng(seed)).items():
                    figures[name].append(value)
    for name, values in figures.items():
        print(f"{name:<32}{np.mean(values):6.1f}   by seed:", *(f"{value:.1f}" for value in values))


if __name__ == "__main__":
    main()
