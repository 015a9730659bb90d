"""Memory, the size and nesting of text files, progress, and the disk."""

import gzip
import os
import re
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import BUILD, CPU
from runs import latest, messages_until


def within(mib, kind=resource.RLIMIT_AS):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (mib << 20, mib << 20))}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"batch": 16},', "c.yaml, line 1: a stray comma"),
        ("\n,", "c.yaml, line 2: a stray comma"),
        ("batch: 16\nlr: " + "[" * 10**5, "c.yaml, line 2: it is nested more than 32 deep"),
        ("batch: 16\n#" + " " * 2**20, "c.yaml is larger than 1 MiB"),
    ],
    ids=["after-json", "comma", "deep", "long"],
)
def test_a_config_that_would_take_all_memory_is_refused(tacit, text, complaint):
    (tacit.folder / "c.yaml").write_text(text)
    for command in (("moco", "--config"), ("paws", "--fname")):
        assert complaint in tacit.refusal(*command, "c.yaml", **within(2000))


def test_other_text_has_limits_too(tacit, trunk, stripes):
    assert "larger than 1 MiB" in tacit.refusal("moco", "--config", "/dev/zero", **within(2000))
    (tacit.folder / "c.gz").write_bytes(gzip.compress(b" " * 2**24))
    assert "larger than 1 MiB" in tacit.refusal("moco", "--config", "c.gz")
    (tacit.folder / "list.txt").write_text("a.png\n" * 1000)
    os.truncate(tacit.folder / "list.txt", 2**30 + 1)
    assert "list.txt is larger than 1024 MiB" in tacit.refusal("check", "list.txt", **within(1000))
    assert "larger than" in tacit.refusal("paws", "--data", stripes, "--subset", "list.txt", **within(1000))

    (tacit.folder / "model").mkdir()
    shutil.copy(trunk, tacit.folder / "model/model.safetensors")
    (tacit.folder / "model/config.json").write_text('{"hidden_act":' + "[" * 10**6 + "]" * 10**6 + "}")
    assert "config.json is nested more than 32" in tacit.refusal("export", "--load", "model", "--out", "x.onnx")


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_under_a_limit_a_small_run_trains_and_a_large_step_is_refused_first(tacit, stripes, kind):
    tacit.run(*tacit.tiny(stripes, "free", "--max-steps", 6))
    tacit.run(*tacit.tiny(stripes, "run", "--max-steps", 6), **within(1500, kind))
    assert latest(tacit, "run") == latest(tacit, "free")

    large = ("--data", stripes, "--image-size", 1024, "--batch", 64, *CPU)
    said = tacit.refusal("moco", *large, *tacit.TINY[:4], "--stem", "small", "--logdir", "large", **within(1500, kind))
    assert int(re.search(r"(\d+) MiB is free", said)[1]) < 1500 and not (tacit.folder / "large").exists()
    assert "Lower --batch" in tacit.refusal("embed", "--load", "run", *large, "--out", "z.npy", **within(1500, kind))


def test_weights_that_cannot_fit_are_refused_before_they_are_read(tacit, trunk):
    shutil.copy(trunk, tacit.folder / "large.safetensors")
    os.truncate(tacit.folder / "large.safetensors", 2**30)
    assert "needs 2048 MiB" in tacit.refusal("export", "--load", "large.safetensors", "--out", "x.onnx", **within(1500))


def test_in_python_running_out_has_a_type_of_its_own(tacit):
    script = """import tacit
try:
    tacit.train("moco", fake=True, batch=2**20, queue=2**20, arch="resnet18", device="cpu")
except tacit.OutOfMemory as error:
    print(isinstance(error, tacit.InputError))"""
    env = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tacit.folder, env=env) == b"True\n"


def test_a_run_says_what_its_checkpoints_will_take(tacit, stripes):
    said = tacit.run(*tacit.tiny(stripes, "run", "--max-steps", 1, "--keep", 7)).stderr
    each, total = map(float, re.search(r"disk +(\S+) MB a checkpoint: up to (\S+) MB for the newest 7", said).groups())
    assert each == pytest.approx(len(latest(tacit, "run")) / 1e6, rel=0.1) and total == pytest.approx(
        7 * each, rel=0.01
    )


def write_idx(folder, count, classes):
    folder.mkdir()
    pixels = np.random.default_rng(0).bytes(count * 4)
    (folder / "train-images-idx3-ubyte").write_bytes(np.array([0x803, count, 2, 2], ">u4").tobytes() + pixels)
    labels = (np.arange(count) % classes).astype(np.uint8)
    (folder / "train-labels-idx1-ubyte").write_bytes(np.array([0x801, count], ">u4").tobytes() + labels.tobytes())


def test_long_work_shows_progress_and_the_time_left(tacit, trunk, stripes):
    """Each is far more than a few seconds of work, and is ended at its first line."""
    left = r" +\d+/\d+ +\d\w+ left"
    probe = ("probe", "--fast", "--load", trunk, "--data", stripes, "--epochs", 10**8, *CPU)
    messages_until(tacit, probe, "trying rates, step" + left)
    messages_until(tacit, ("synth", "--out", "pairs", "--count", 10**5, "--threads", 1), "writing pairs" + left)
    write_idx(tacit.folder / "many", 80_000, 200)
    embed = ("embed", "--load", trunk, "--data", "many", "--image-size", 128, "--out", "z.npy", *CPU)
    messages_until(tacit, embed, "embedding images" + left)
    identity = ("--data", stripes, "--init", trunk, "--image-size", 2, "--steps", 1, "--batch", 8, "--no-score", *CPU)
    tacit.run("identity", *identity, "--logdir", "run")
    messages_until(tacit, ("eval", "--load", "run", "--val", "many", "--batch", 4096, *CPU), "ranking .*" + left)
