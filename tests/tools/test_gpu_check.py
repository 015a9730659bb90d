"""tools/gpu-check, rehearsed from an unpacked bundle on the doubles, so that it has run before it meets a GPU."""

import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(not (BUILD / "emulated").exists(), reason="built without CUDA")

# Stand-ins for NVIDIA's programs. The sanitizer's runs the command that follows its own flags.
PROGRAMS = {
    "nvidia-smi": 'echo "GPU 0: Emulated"; echo "GPU 1: Emulated"',
    "compute-sanitizer": 'while [[ $1 == --* ]]; do shift 2; done; exec "$@"',
}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, stripes):
    folder = tmp_path_factory.mktemp("bundle")
    archive = folder / "tacit-gpu.tar.gz"
    flags = ["--images", stripes, "--photos", stripes, "--build", BUILD, "--no-build", "--out", archive]
    subprocess.run([ROOT / "tools/gpu-bundle", *flags], check=True)
    subprocess.run(["tar", "-xf", archive], cwd=folder, check=True)
    (folder / "bin").mkdir()
    for name, script in PROGRAMS.items():
        (folder / "bin" / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    return folder


def rehearse(bundle, out, *arguments, status=0, **variables):
    """The verdict and the summary of each check, by its title; and the whole report."""
    path, modules = f"{bundle / 'bin'}:{os.environ['PATH']}", str(BUILD / "emulated")
    env = (
        os.environ | variables | {"OUT": str(out), "PYTHON": sys.executable, "PATH": path, "TACIT_MODULE_PATH": modules}
    )
    command = [bundle / "tacit-gpu/tools/gpu-check", "--rehearse", "--seconds", "3000", *arguments]
    done = subprocess.run(command, cwd=out, env=env, capture_output=True, text=True, check=False)
    report = (out / "gpu-check.txt").read_text()
    assert (done.returncode, done.stderr) == (status, ""), report
    rows = [line.split(" | ") for line in report.split("\n\n")[0].splitlines()]
    return {title.strip(): (verdict.strip(), summary) for verdict, title, summary in rows}, report


def test_the_first_call_tests_trains_and_gives_the_ratio(bundle, tmp_path):
    checks, report = rehearse(bundle, tmp_path)
    assert {verdict for verdict, _ in checks.values()} == {"ok"}
    assert {"self-test", "ResNet-50's convolutions, bf16", "ten epochs, bf16"} < checks.keys()
    assert "times as many with tacit" in checks["PyTorch moco-r50-224, compiled, in graphs"][1]
    assert "times compiled PyTorch" in checks["tacit moco-r50-224 from JPEG files"][1]
    assert '"compile": "reduce-overhead"' in report and "\nweight-gradient: engine " in report


def test_the_second_call_runs_every_other_check(bundle, tmp_path):
    (tmp_path / "fashion").mkdir()
    random = np.random.default_rng(0)
    for split, count in (("train", 40), ("t10k", 10)):
        pixels = random.integers(0, 256, (count, 8, 8), np.uint8).tobytes()
        labels = bytes(i % 2 for i in range(count))
        (tmp_path / f"fashion/{split}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 0x803, count, 8, 8) + pixels)
        (tmp_path / f"fashion/{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 0x801, count) + labels)
    checks, report = rehearse(bundle, tmp_path, "rest", "--data", "fashion")
    assert [title for title, (verdict, _) in checks.items() if verdict != "ok"] == ["cuDNN's profile of the GPU"]
    assert len(checks) > 40 and "--tool memcheck" in report and "--no-reuse" in report
    assert "times as many with tacit" in checks["PyTorch embed-vits14, compiled, in graphs"][1]


def test_a_failure_is_reported_and_the_checks_go_on(bundle, tmp_path):
    every_engine = ",".join(f"weight-gradient:{engine}" for engine in range(200))
    checks, report = rehearse(bundle, tmp_path, "convolutions", "selftest", status=1, TACIT_SKIP_ENGINES=every_engine)
    assert (checks["ResNet-50's convolutions, bf16"][0], checks["self-test"][0]) == ("FAIL", "ok")
    assert "FAILED 2x56x56x64 to 64" in report


def test_every_microbenchmark_holds_the_ops_that_it_times():
    """The rehearsal runs one of them. Here the device idles, so all are planned and launched, and all are wrong."""
    env = os.environ | {"TACIT_MODULE_PATH": str(BUILD / "emulated"), "TACIT_DOUBLES": "idle"}
    done = subprocess.run([BUILD / "bin/tacit-cuda-bench", "2"], env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.splitlines()[-1].startswith("AllToAll")
