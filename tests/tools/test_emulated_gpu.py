"""The program on the real cuda back end, over the emulator and the doubles of NVIDIA's libraries."""

import json
import re

import numpy as np
import pytest
from band_sets import write_scenes
from conftest import BUILD
from safetensors.numpy import load_file

EMULATED = BUILD / "emulated"
pytestmark = pytest.mark.skipif(not EMULATED.exists(), reason="built without CUDA")


@pytest.fixture
def train(tacit, stripes):
    tacit.env = {"TACIT_MODULE_PATH": str(EMULATED)}

    def run(logdir, *flags, ranks=1):
        small = ("--device", "cuda", "--batch", 8, "--image-size", 8, "--max-steps", 3)
        done = tacit.run(*tacit.tiny(stripes, logdir, *small, *flags), ranks=ranks)
        return load_file(tacit.folder / logdir / "latest.safetensors"), done.stderr

    return run


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def test_a_run_follows_the_cpus(train):
    """The two render a few pixels one level apart, so they agree as a 16-bit op does, and no closer."""
    cpu, _ = train("cpu", "--device", "cpu", "--precision", "fp32", "--max-steps", 1)
    for ranks in (1, 2):
        gpu, messages = train(f"gpu{ranks}", "--precision", "fp32", "--max-steps", 1, ranks=ranks)
        assert "kept on the GPU" in messages and "knn_top1 trained" in messages
        for name in ("queue.keys", "encoder.layer4.1.bn2.running_var", "velocity.fc.2.weight"):
            assert np.linalg.norm(gpu[name] - cpu[name]) < 2e-2 * np.linalg.norm(cpu[name]), name


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_graphs_uploads_and_resuming_change_no_byte(train, precision):
    flags = ("--precision", precision, "--no-score")
    whole, _ = train("whole", *flags)
    train("parts", *flags, "--max-steps", 1, "--no-graphs")
    parts, messages = train("parts", *flags, "--cache-mib", 0)
    assert "kept on the GPU" not in messages
    assert same(parts, whole)


def test_a_run_resumes_at_another_precision(train, tacit):
    train("run", "--precision", "bf16", "--no-score", "--max-steps", 1)
    train("run", "--precision", "fp16", "--no-score")
    rows = (tacit.folder / "run/metrics.csv").read_text().splitlines()
    assert [row.count(",") for row in rows] == [8] * 4


def test_timed_choices_are_recorded_for_each_rank(train, tacit):
    train("run", "--tuning", "measure", "--no-score", "--max-steps", 1, ranks=2)
    header = (tacit.folder / "run/latest.safetensors").read_bytes()
    assert b'"tuning.0.' in header and b'"tuning.1.' in header


def test_profile_points_to_nvtx(tacit, stripes):
    tacit.env = {"TACIT_MODULE_PATH": str(EMULATED)}
    assert "NVTX" in tacit.refusal(*tacit.tiny(stripes, "run", "--device", "cuda", "--profile"))
    assert not (tacit.folder / "run").exists()


def test_a_dense_run_and_its_score_follow_the_cpus(tacit):
    tacit.env = {"TACIT_MODULE_PATH": str(EMULATED)}
    tacit.run("synth", "--out", "pairs", "--count", 2, "--image-size", "24x16")
    flags = ("--data", "pairs", "--widths", "8,8", "--precision", "fp32", "--schedule", "one-cycle", "--lr", 0.001)
    cpu, gpu = (tacit.json("dense", *flags, "--steps", 3, "--device", d, "--logdir", d) for d in ("cpu", "cuda"))
    assert gpu["loss"] == pytest.approx(cpu["loss"], rel=1e-3)
    assert gpu["aepe"] == pytest.approx(cpu["aepe"], rel=0.05)  # A near tie may move a pixel's match.


def test_a_dense_run_on_photographs_follows_the_cpus(tacit, stripes):
    tacit.env = {"TACIT_MODULE_PATH": str(EMULATED)}
    flags = (
        "--data",
        stripes,
        "--widths",
        "8,8",
        "--image-size",
        12,
        "--batch",
        1,
        "--precision",
        "fp32",
        "--no-score",
    )
    cpu, gpu = (tacit.json("dense", *flags, "--steps", 3, "--device", d, "--logdir", d) for d in ("cpu", "cuda"))
    assert gpu["loss"] == pytest.approx(cpu["loss"], rel=1e-3)


def test_a_run_on_bands_follows_the_cpus(tacit):
    """Both are given the same views, so they agree as fp32 ops do."""
    tacit.env = {"TACIT_MODULE_PATH": str(EMULATED)}
    scenes = write_scenes(tacit.folder / "scenes", {"train": 4, "val": 2}, side=8)
    flags = ("--batch", 8, "--image-size", 8, "--max-steps", 3, "--precision", "fp32")
    cpu, gpu = (tacit.json(*tacit.tiny(scenes, d, *flags, "--device", d)) for d in ("cpu", "cuda"))
    assert gpu["loss"] == pytest.approx(cpu["loss"], rel=1e-3)
    assert gpu["knn_top1"] == cpu["knn_top1"]


def counts(tacit, *arguments, idle=False):
    """What a command prints, and its captured launches, bytes uploaded and bytes downloaded."""
    tacit.env = {"TACIT_MODULE_PATH": str(EMULATED), "TACIT_DOUBLES": "report,idle" if idle else "report"}
    done = tacit.run(*arguments, "--device", "cuda", "--json")
    return json.loads(done.stdout), *map(int, re.findall(r"\d+", done.stderr.splitlines()[-1]))


EVERY_PASS = "merged-sums,paired-norms,early-pooling,product-biases,joint-widening,second-stream"


@pytest.mark.parametrize(
    "flags",
    [
        ("moco-r50-224",),
        ("moco-r50-224", "--without", EVERY_PASS),
        ("moco-r18-32", "--precision", "tf32"),
        ("paws-wrn-32",),
        ("embed-vits14",),
        ("finetune-vits14",),
        ("dino-vits16",),
        ("distill-r18",),
    ],
)
def test_plan_counts_the_launches_that_the_back_end_makes(tacit, flags):
    flags += ("--batch", 64 if flags[0] == "dino-vits16" else 256)  # DINO's ten views must fit the doubles' 16 GB.
    _, launches, _, _ = counts(tacit, "bench", *flags, "--steps", 1, idle=True)
    assert json.loads(tacit.run("plan", *flags).stdout)["launches"] == launches


def test_each_pass_saves_launches_or_bytes_and_has_a_switch(tacit):
    def plan(*flags):
        counted = json.loads(tacit.run("plan", "moco-r50-224", *flags).stdout)
        return counted["launches"], counted["bytes"]

    launches, size = plan()
    assert launches <= 650 and size <= 117e9
    assert all(plan("--without", name)[0] > launches for name in ("merged-sums", "paired-norms", "joint-widening"))
    assert all(plan("--without", name)[1] > size + 1e9 for name in ("paired-norms", "early-pooling"))
    assert tacit.run("plan", "moco-r50-224", "--list").stdout.count("beside the next") == 52  # The stem's is last.
    assert "beside" not in tacit.run("plan", "moco-r50-224", "--list", "--without", "second-stream").stdout
    assert 'has "streams", and takes early-pooling' in tacit.refusal("plan", "moco-r50-224", "--without", "streams")


def test_a_transformers_products_add_their_own_biases(tacit):
    joined, apart = (
        json.loads(tacit.run("plan", "embed-vits14", *flags).stdout) for flags in ((), ("--without", "product-biases"))
    )
    assert joined["ops"]["BiasedMatmul"]["nodes"] == apart["ops"]["Bias"]["nodes"] == 12 and "Bias" not in joined["ops"]
    assert joined["flops"] == apart["flops"] and joined["bytes"] < 0.9 * apart["bytes"]


def test_the_loaders_speedups_change_no_byte(train):
    flags = ("--no-score", "--max-steps", 7, "--width", 0.03125)
    whole, _ = train("whole", *flags, ranks=2)
    fed, messages = train("fed", *flags, "--cache-mib", 0, "--ahead-mib", 0, ranks=2)
    plain, _ = train("plain", *flags, "--cache-mib", 0, "--without", "pinned-batches,read-ahead,shared-cache", ranks=2)
    assert "kept on the GPU" not in messages
    assert same(fed, whole) and same(plain, whole)


def test_tf32_is_recorded_and_is_for_gpus(train, tacit, stripes):
    rounded, messages = train("tf32", "--precision", "tf32", "--no-score", "--max-steps", 1)
    exact, _ = train("fp32", "--precision", "fp32", "--no-score", "--max-steps", 1)
    assert "tf32" in messages and json.loads((tacit.folder / "tf32/config.json").read_text())["precision"] == "tf32"
    difference = np.linalg.norm(rounded["queue.keys"] - exact["queue.keys"]) / np.linalg.norm(exact["queue.keys"])
    assert 1e-5 < difference < 2e-2
    assert "--precision tf32 is not available on cpu" in tacit.refusal(
        *tacit.tiny(stripes, "cpu", "--precision", "tf32")
    )


@pytest.mark.parametrize("voters", [5, 20000])
def test_a_bank_goes_up_once_and_only_votes_come_back(tacit, voters):
    random = np.random.default_rng(0)
    for name, rows in (("bank", 20000), ("asked", 24)):
        labels = random.integers(0, 3, rows)
        np.save(
            tacit.folder / f"{name}.npy", (random.normal(size=(rows, 64)) + 0.5 * np.eye(3, 64)[labels]).astype("f4")
        )
        (tacit.folder / f"{name}.csv").write_text("label\n" + "\n".join(map(str, labels)))
    command = ("knn", "--data", "bank.npy", "--val", "asked.npy", "--top-k", voters)
    scores, _, up, down = counts(tacit, *command)
    assert scores == tacit.json(*command, "--device", "cpu")
    assert up < 1.1 * 20000 * 64 * 4 and down < 2000


def test_retrieval_and_the_fast_probe_follow_the_cpus(tacit, stripes, trunk):
    tacit.env = {"TACIT_MODULE_PATH": str(EMULATED)}
    small = ("--data", stripes, "--image-size", 8, "--precision", "fp32")
    tacit.run(
        "identity", *small, "--arch", "resnet18", "--width", 0.0625, "--steps", 1, "--device", "cpu", "--logdir", "run"
    )
    scored = ("eval", "--load", "run", "--val", stripes / "val", "--precision", "fp32")
    cpu, gpu = (tacit.json(*scored, "--device", device) for device in ("cpu", "cuda"))
    assert gpu["map"] == pytest.approx(cpu["map"], abs=1)  # The two render a few pixels one level apart.
    probe = ("probe", "--fast", "--load", trunk, *small, "--steps", 20, "--batch", 16, "--lr", 0.01)
    cpu, gpu = (tacit.json(*probe, "--device", device, "--logdir", device) for device in ("cpu", "cuda"))
    assert gpu["loss"] == pytest.approx(cpu["loss"], rel=2e-2)


def test_an_audit_and_a_selection_of_rows_are_the_cpus(tacit):
    random = np.random.default_rng(0)
    labels = np.arange(45) % 3
    np.save(tacit.folder / "rows.npy", random.normal(2 * np.eye(3, 12)[labels], 0.4))
    labels[7] = 0
    (tacit.folder / "rows.csv").write_text("label\n" + "".join(f"{label}\n" for label in labels))
    tacit.env = {"TACIT_MODULE_PATH": str(EMULATED)}
    cpu, gpu = (tacit.json("audit", "rows.npy", "--device", device) for device in ("cpu", "cuda"))
    assert gpu["label_errors"][0]["path"] == "rows.npy[7]" and gpu["clusters"] == cpu["clusters"]
    for ranked in ("label_errors", "outliers"):
        assert gpu[ranked] == [pytest.approx(entry, abs=1e-3) for entry in cpu[ranked]]
    select = ("select", "--data", "rows.npy", "--count", 3, "--device")
    assert tacit.json(*select, "cuda") == tacit.json(*select, "cpu")
