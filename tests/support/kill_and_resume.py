#!/usr/bin/env python3
"""Kills a training with SIGKILL at random moments, and compares the end with an unbroken run's.

    tests/support/kill_and_resume.py --kills 100 build/bin/tacit moco --data photos/ --epochs 1000 [--ranks 2]

The training saves at every step. A third of the kills fall while it starts, a third while it steps and a third while
a checkpoint is half written. With several ranks, a random one is killed.
"""

import argparse
import csv
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from runs import row_count

TIMED_COLUMNS = {"images_per_s", "data_wait", "steps_per_s"}


def rank_processes(launcher):
    """The ids of the ranks that descend from a process, by rank."""
    parents, ranks = {}, {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parents[int(folder.name)] = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
    family = [launcher]
    for process in family:
        family += [child for child, parent in parents.items() if parent == process]
        with suppress(OSError):
            for variable in Path(f"/proc/{process}/environ").read_bytes().split(b"\0"):
                if variable.startswith(b"OMPI_COMM_WORLD_RANK="):
                    ranks.setdefault(int(variable.partition(b"=")[2]), process)
    return ranks


def untimed_rows(run):
    with open(run / "metrics.csv", newline="") as file:
        return [{name: row[name] for name in row.keys() - TIMED_COLUMNS} for row in csv.DictReader(file)]


def kill_and_resume(command, folder, kills, seed=0):
    """Leaves the runs `killed` and `whole` in `folder`."""
    killed, whole, draw = folder / "killed", folder / "whole", random.Random(seed)
    command = [*command, "--save-steps", "1", "--keep", "2"]
    several_ranks = "--ranks" in command
    start_seconds, mid_save = 0.0, 0
    for kill in range(kills):
        moment, began = ("stepping", "saving", "starting")[kill % 3], time.monotonic()
        with subprocess.Popen([*command, "--logdir", killed], stderr=subprocess.PIPE, text=True) as process:
            said = ""
            if moment == "starting":
                time.sleep(draw.uniform(0, start_seconds))
            else:
                while (line := process.stderr.readline()) and not line.startswith("epoch "):
                    said += line
                start_seconds = time.monotonic() - began
                rows = row_count(killed) + draw.randrange(5)
                while process.poll() is None and row_count(killed) < rows:
                    time.sleep(0.002)
                time.sleep(draw.uniform(0, 0.02))
            victims = [] if several_ranks else [process.pid]
            while not victims and process.poll() is None:
                victims = list(rank_processes(process.pid).values())
            while moment == "saving" and process.poll() is None and not any(killed.glob("*.safetensors.partial")):
                time.sleep(0.0002)
            if process.poll() is not None:
                raise RuntimeError(f"the run ended by itself at kill {kill + 1}:\n{said}{process.stderr.read()}")
            os.kill(draw.choice(victims), signal.SIGKILL)
            if "damaged" in said + process.stderr.read():
                raise RuntimeError(f"kill {kill} left a damaged checkpoint")
        mid_save += moment != "starting" and any(killed.glob("*.safetensors.partial"))

    steps = row_count(killed) + 3
    for run in (killed, whole):
        subprocess.run([*command, "--logdir", run, "--max-steps", str(steps)], check=True, capture_output=True)
    names = {path.name for run in (killed, whole) for path in run.glob("*.safetensors*")}
    differences = [
        name
        for name in sorted(names)
        if not ((killed / name).exists() and (whole / name).exists())
        or (killed / name).read_bytes() != (whole / name).read_bytes()
    ]
    if untimed_rows(killed) != untimed_rows(whole):
        differences.append("metrics.csv")
    return {"kills": kills, "mid_save": mid_save, "steps": steps, "compared": len(names), "differences": differences}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="a training with more steps than it will reach")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        result = kill_and_resume(options.command, Path(folder), options.kills, options.seed)
    print(json.dumps(result))
    sys.exit(1 if result["differences"] else 0)


if __name__ == "__main__":
    main()
