#!/usr/bin/env python3
"""Writes tests/run/format-1-{methods,deep} with the first release (commit f92a815): first_release.py BIN_FOLDER

Each run stops after two steps, in its default folder. expected.json has what that release went on to give.
"""

import csv
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

FOLDER = Path(__file__).parents[1] / "run/format-1-methods"
CPU = "--device cpu --precision fp32 --threads 1"
RESNET = "--data ramps --arch resnet18 --width 0.02 --batch 8 --epochs 10"
WIDE = "--data ramps --arch wide_resnet10w1 --width 0.125 --batch 8 --epochs 10"
# A name in braces is that run's folder. example_simclr is examples/cpp/simclr.cpp.
COMMANDS = {
    "moco": f"tacit moco --v2 {RESNET}",
    "paws": f"tacit paws {WIDE} --labels-per-class 4 --embedding-width 32 --pred-head --support-images 4 --shards 1",
    "neighbours": "tacit paws --sel snn_fine_tune --load {paws} --support-images 4 --shards 1 --temperature 0.001",
    "identity": f"tacit identity {WIDE} --val ramps --embedding 4 --loss softmax,centre --optimizer adam",
    "dense": "tacit dense --data pairs --widths 2,2 --batch 1 --steps 10",
    "probe": "tacit probe --load {moco} --batch 8 --lr 0.1",
    "finetune": "tacit finetune --load {paws} --batch 8",
    "custom": f"example_simclr {RESNET}",
}
# That release gave 16-bit images their full range. This run has a folder of its own.
DEEP_FOLDER = FOLDER.with_name("format-1-deep")
DEEP = f"finetune --data sensor --arch resnet18 --width 0.02 --batch 8 --epochs 10 {CPU}".split()


def write_deep_data(folder):
    """16 images in two classes, with 10 bits in 16."""
    for i, pixels in enumerate((np.arange(16 * 64) ** 2 % 1021).reshape(16, 64)):
        (folder / f"sensor/{i % 2}").mkdir(parents=True, exist_ok=True)
        (folder / f"sensor/{i % 2}/{i}.pgm").write_bytes(b"P5 8 8 65535\n" + pixels.astype(">u2").tobytes())


def write_data(folder):
    """24 images in IDX files, and two pairs with their flow."""
    (folder / "ramps").mkdir()
    pixels = (np.arange(24 * 64) ** 2 % 251).astype(np.uint8)
    for name, header, values in (("images-idx3", [0x803, 24, 8, 8], pixels), ("labels-idx1", [0x801, 24], [0, 1] * 12)):
        (folder / f"ramps/train-{name}-ubyte").write_bytes(np.array(header, ">u4").tobytes() + bytes(values))
    (folder / "pairs").mkdir()
    flow = b"PIEH" + np.array([8, 8], "<i4").tobytes() + np.tile(np.array([1, 0], "<f4"), 64).tobytes()
    for name, image in zip("ab", pixels.reshape(-1, 8, 8, 3), strict=False):
        Image.fromarray(image).save(folder / f"pairs/{name}_img1.ppm")
        Image.fromarray(np.roll(image, 1, 1)).save(folder / f"pairs/{name}_img2.ppm")
        (folder / f"pairs/{name}_flow.flo").write_bytes(flow)


def words(name, folders, steps):
    return f"{COMMANDS[name].format(**folders)} {CPU} --max-steps {steps}".split()


def voters(name):
    """That release did not find a custom run's own images."""
    return ("--labeled", "ramps") if name == "custom" else ()


def losses(run):
    with open(run / "metrics.csv", newline="") as file:
        return [float(row["loss"]) for row in csv.DictReader(file)]


def keep_runs(work, folder):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(
        work / "runs", folder / "runs", ignore=shutil.ignore_patterns("step-*", "events*", "tensorboard", ".*")
    )
    for config in folder.glob("runs/*/config.json"):  # So that they hold wherever the test runs.
        config.write_text(config.read_text().replace(f"{work}/", ""))


def record_deep_run(programs):
    work = Path(tempfile.mkdtemp()).resolve()
    write_deep_data(work)

    def run(*arguments):
        return subprocess.check_output([programs / "tacit", *arguments], cwd=work)

    run(*DEEP, "--max-steps", "2")
    run(*DEEP, "--max-steps", "4", "--logdir", "unbroken")
    expected = {"losses": losses(work / "unbroken")}
    for step, folder in ((2, *(work / "runs").iterdir()), (4, "unbroken")):
        run("embed", "--load", folder, "--data", "sensor", "--out", "f.npy", *CPU.split())
        expected[f"features at step {step}"] = np.load(work / "f.npy")[-1].tolist()
    keep_runs(work, DEEP_FOLDER)
    (DEEP_FOLDER / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


def record_methods(programs):
    work = Path(tempfile.mkdtemp()).resolve()
    write_data(work)

    def run(program, *arguments):
        return subprocess.check_output([programs / program, *arguments], cwd=work)

    folders, expected = {}, {}
    for name in COMMANDS:
        run(*words(name, folders, 2))
        (new,) = {f"runs/{folder.name}" for folder in (work / "runs").iterdir()} - set(folders.values())
        folders[name] = new
        on = ("--data", "ramps") if name == "custom" else ()
        scores = json.loads(run("tacit", "eval", "--load", new, *on, *CPU.split(), "--json"))
        expected[name] = {"folder": new, "scores": {key: n for key, n in scores.items() if isinstance(n, float)}}
        if name != "dense":
            head = ("--features", "head") if name in ("moco", "paws", "identity") else ()
            run("tacit", "embed", "--load", new, "--data", "ramps", "--out", "f.npy", *head, *CPU.split())
            expected[name]["features"] = [*head], np.load(work / "f.npy")[-1, :8].tolist()
            rows = json.loads(
                run("tacit", "predict", "--load", new, "--data", "ramps", *voters(name), *CPU.split(), "--json")
            )
            expected[name]["confidences"] = [row["confidence"] for row in rows["predictions"][:4]]
        run(*words(name, folders, 4), "--logdir", f"unbroken/{name}")
        expected[name]["losses"] = losses(work / "unbroken" / name)

    keep_runs(work, FOLDER)
    run("tacit", "export", "--load", folders["moco"], "--out", FOLDER.resolve() / "trunk.safetensors")
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    record_methods(Path(sys.argv[1]).resolve())
    record_deep_run(Path(sys.argv[1]).resolve())
