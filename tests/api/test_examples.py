"""The programs of examples/, and what the build gives to other people's code."""

import csv
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
TINY = ("--arch", "resnet18", "--width", 0.0625, "--image-size", 16, "--batch", 16, "--threads", 1)


@pytest.fixture
def run(tacit):
    def run(program, *arguments, ranks=1, status=0):
        command = [*tacit.command(ranks=ranks)[:-1], tacit.build / "bin" / program, *map(str, arguments)]
        done = subprocess.run(command, cwd=tacit.folder, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def column(path, name):
    with open(path, newline="") as file:
        return np.array([float(row[name]) for row in csv.DictReader(file)])


def test_moco_and_embedding_give_what_the_program_gives(tacit, run, stripes):
    flags = (*TINY, "--recipe", "v2", "--data", stripes, "--max-steps", 3)
    assert "step 3 loss" in run("example_moco", *flags, "--logdir", "library")
    tacit.run("moco", *flags, "--logdir", "program")
    saved = [(tacit.folder / name / "latest.safetensors").read_bytes() for name in ("library", "program")]
    assert saved[0] == saved[1]

    rows = [line.split() for line in run("example_embed", "library", stripes).splitlines()]
    tacit.run("embed", "--load", "program", "--data", stripes, "--out", "f.npy")
    assert [name for name, _ in rows] == [
        line.split(",")[1] for line in (tacit.folder / "f.csv").read_text().split()[1:]
    ]
    np.testing.assert_allclose([float(value) for _, value in rows], np.load(tacit.folder / "f.npy")[:, 0], rtol=1e-5)
    assert "nowhere" in run("example_embed", "nowhere", stripes, status=1)


def test_ones_own_loop_learns_and_saves_weights_that_load(tacit, run, stripes):
    losses = [float(line.split()[-1]) for line in run("example_own_loop", stripes, "own.safetensors").splitlines()]
    assert losses[-1] < losses[0] / 2
    assert tacit.json("knn", "--load", "own.safetensors", "--data", stripes)["knn_top1"] > 85


@pytest.mark.skipif(not Path("/usr/share/datasets/fashion-mnist").exists(), reason="needs Fashion-MNIST")
def test_simclr_learns(tacit, run):
    flags = ("--arch", "resnet18", "--width", 0.125, "--image-size", 14, "--batch", 64, "--threads", 1, "--lr", 0.1)
    run("example_simclr", *flags, "--data", "/usr/share/datasets/fashion-mnist", "--steps", 150, "--logdir", "run",
        "--no-score", "true")  # fmt: skip
    loss = column(tacit.folder / "run/metrics.csv", "loss")
    chance = np.log(2 * 64 - 1)
    assert loss[:3].mean() > chance - 0.2 and loss[-20:].mean() < chance - 0.7


def test_simclr_gets_resuming_logs_and_scores_from_the_loop(tacit, run, stripes):
    flags = (*TINY, "--data", stripes, "--epochs", 2, "--temperature", 0.5)
    assert "knn_top1 trained" in run("example_simclr", *flags, "--logdir", "whole")
    run("example_simclr", *flags, "--logdir", "parts", "--max-steps", 3)
    refusal = run("example_simclr", *flags, "--logdir", "parts", "--temperature", 0.1, status=1)
    assert "--temperature 0.5" in refusal
    assert "resumed at step 3" in run("example_simclr", *flags, "--logdir", "parts")
    whole, parts = (tacit.folder / name for name in ("whole", "parts"))
    assert (whole / "latest.safetensors").read_bytes() == (parts / "latest.safetensors").read_bytes()
    assert len(column(parts / "metrics.csv", "agreement")) == 8
    assert "knn_top1" in tacit.json("eval", "--load", "parts", "--data", stripes)
    tacit.run("export", "--load", "parts", "--format", "onnx", "--out", "trunk.onnx")


def test_simclr_on_two_ranks_is_simclr_on_one(tacit, run, stripes):
    flags = (*TINY, "--image-size", 8, "--batch", 8, "--data", stripes, "--device", "reference", "--no-score", "true")
    for ranks in (1, 2):
        run("example_simclr", *flags, "--max-steps", 2, "--logdir", ranks, ranks=ranks)
    one, two = (load_file(tacit.folder / name / "latest.safetensors") for name in "12")
    for name in ("velocity.conv1.weight", "velocity.fc.out.weight"):
        assert np.linalg.norm(one[name] - two[name]) < 1e-6 * np.linalg.norm(one[name])


def test_two_threads_train_as_if_alone(run, stripes):
    assert run("two_threads", stripes, ".").startswith("the same")


def test_the_library_exports_only_its_interface(tacit):
    command = ["nm", "--dynamic", "--extern-only", "--defined-only", "--demangle", tacit.build / "lib/libtacit.so"]
    names = [line.split(maxsplit=2)[2] for line in subprocess.check_output(command, text=True).splitlines()]
    assert names and all(name.startswith("tacit::v2::") and "Access" not in name for name in names), names
    for header in (ROOT / "api/tacit").iterdir():
        assert all(
            re.fullmatch(r'<\w+>|"tacit/\w+\.h"', name) for name in re.findall("#include (.*)", header.read_text())
        )


@pytest.fixture
def complete(tacit):
    script = tacit.run("completion").stdout

    def complete(*words):
        ask = 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tacit; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script + ask, "bash", "tacit", *words], text=True).split()

    return complete


def test_completion_knows_commands_flags_and_choices(complete):
    assert complete("mo") == ["moco", "mocov3"]
    assert complete("moco", "--data", "x", "--que") == ["--queue"]
    assert complete("embed", "--que") == []
    assert complete("moco", "--precision", "") == ["auto", "fp32", "tf32", "bf16", "fp16", "int8"]
    assert complete("moco", "--data", "") == []  # So the shell offers files.
    assert "infonce" in complete("bench", "")


def test_every_commands_help_has_examples_and_the_flags_that_complete(tacit, complete):
    assert re.fullmatch(r"tacit \d+\.\d+\.\d+\n", tacit.run("--version").stdout)
    for command in (word for word in complete("") if not word.startswith("-")):
        options, examples = tacit.run(command, "--help").stdout.split("Examples:")
        assert f"tacit {command}" in examples
        assert all(flag in options for flag in complete(command, "--"))


@pytest.mark.parametrize("script", ["mpirun.sh", "slurm.sh"])
def test_a_job_script_trains(tacit, stripes, script):
    """srun is played by mpirun, so this shows nothing about Slurm itself."""
    srun = tacit.folder / "srun"
    srun.write_text('#!/bin/sh\nwhile [ "$1" != tacit ]; do shift; done\nexec mpirun -n 2 "$@"\n')
    srun.chmod(0o755)
    allow = ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe")
    env = os.environ | dict.fromkeys(allow, "1") | {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
    env |= {"RANKS": "2", "PATH": f"{tacit.folder}:{tacit.build / 'bin'}:{env['PATH']}"}
    command = [ROOT / "examples/jobs" / script, *map(str, tacit.tiny(stripes, "run", "--max-steps", 2, "--no-score"))]
    done = subprocess.run(command, cwd=tacit.folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and "2 ranks" in done.stderr, done.stderr
