#!/usr/bin/env python3
"""Whether default settings keep and improve pretrained weights: the table of docs/weights.md.

    benchmarks/pretrained_starts.py WEIGHTS DATA [FLAG ...]

DATA has train/ and val/ with class folders. The flags go to every run, as `--adapt full` may.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = Path(__file__).resolve().parents[1] / "build/bin/tacit"
METHODS = {"MoCo, kNN": ("knn_top1", ["moco"]), "PAWS, five-shot": ("top1", ["paws", "--labels-per-class", "5"])}
STEPS = (50, 200, 1000)
SEEDS = (0, 1, 2)


def start_and_end(command: list[str], score: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as run:
        words = [str(PROGRAM), *command, "--image-size", "96", "--logdir", run, "--json"]
        result = json.loads(subprocess.run(words, check=True, capture_output=True).stdout)
    return result["knn_top1_untrained"], result[score]  # The start is the trunk's own vote, without a new head.


def main() -> None:
    weights, data, *flags = sys.argv[1:]
    print("| Method | Steps | Start | End | Each seed |\n|---|--:|--:|--:|---|")
    for name, (score, method) in METHODS.items():
        for steps in STEPS:
            command = [*method, "--init", weights, "--data", data, "--steps", str(steps), *flags]
            command += ["--resize-options", "filter=fast,crop=auto"]  # The same views, whatever the weights ask for.
            starts, ends = zip(*(start_and_end([*command, "--seed", str(seed)], score) for seed in SEEDS), strict=True)
            each = ", ".join(f"{start:.0f} to {end:.0f}" for start, end in zip(starts, ends, strict=True))
            means = f"{statistics.mean(starts):.1f} | {statistics.mean(ends):.1f}"
            print(f"| {name} | {steps:,} | {means} | {each} |", flush=True)


if __name__ == "__main__":
    main()
