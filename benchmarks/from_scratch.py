#!/usr/bin/env python3
"""Trains one network from scratch by each method for the same time, and prints their kNN scores as a table.

DATA is a set with a labelled validation split, such as cifar-10-batches-bin. Other arguments go to every method.
Each method is timed for a tenth of the time, and its whole schedule is then fitted into as many steps as fill it all.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

METHODS = {
    "MoCo": ["moco", "--recipe", "cifar10"],
    "SimCLR": ["simclr"],
    "BYOL": ["byol"],
    "MoCo v3": ["mocov3"],
    "DINO": ["dino"],
}
FIRST_STEPS = 20


def train(tacit: Path, arguments: list[str]) -> dict[str, Any]:
    """The run's result, with its batch."""
    with tempfile.TemporaryDirectory() as run:
        output = subprocess.check_output([str(tacit), *arguments, "--logdir", run, "--json"], stderr=subprocess.DEVNULL)
        return {**json.loads(output), "batch": json.loads((Path(run) / "config.json").read_text())["batch"]}


def steps_within(seconds: float, tacit: Path, command: list[str], timed_steps: int) -> int:
    timed = train(tacit, [*command, "--steps", str(timed_steps), "--no-score"])
    return int(max(round(seconds * timed["images_per_s"] / timed["batch"]), 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--tacit", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/tacit")
    args, flags = parser.parse_known_args()

    print("| Method | Images seen | Seconds | Untrained | Trained | Verdict |\n|---|--:|--:|--:|--:|---|")
    for name in args.methods:
        command = [*METHODS[name], "--data", args.data, *flags]
        tenth = steps_within(6 * args.minutes, args.tacit, command, FIRST_STEPS)
        steps = steps_within(60 * args.minutes, args.tacit, command, max(tenth, FIRST_STEPS))
        result = train(args.tacit, [*command, "--steps", str(steps)])
        images = steps * result["batch"]
        scores = f"{result['knn_top1_untrained']:.1f} | {result['knn_top1']:.1f}"
        row = f"| {name} | {images:,} | {images / result['images_per_s']:.0f} | {scores} | `{result['verdict']}` |"
        print(row, flush=True)


if __name__ == "__main__":
    main()
