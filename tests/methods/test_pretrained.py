"""Runs that start from pretrained weights: what moves, the verdict, and the first release's runs."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import CPU
from runs import column, latest, rows_of
from safetensors.numpy import load_file

COMMANDS = {
    "train": ("train", "--init"),
    "moco": ("moco", "--init"),
    "paws": ("paws", "--labels-per-class", 4, "--init"),
    "finetune": ("finetune", "--load"),
    "identity": ("identity", "--batch", 16, "--init"),
    "identity-adam": ("identity", "--batch", 16, "--optimizer", "adam", "--init"),
}


def start(name, trunk, data, *more):
    return (*COMMANDS[name], trunk, "--data", data, "--image-size", 16, *CPU, *more)


def moved(tacit, trunk, run):
    """The trunk's tensors that differ from the start's, and by what share of their norm."""
    before, after = load_file(trunk), load_file(tacit.folder / run / "latest.safetensors")
    changes = {name: np.linalg.norm(after[f"encoder.{name}"] - w) / np.linalg.norm(w) for name, w in before.items()}
    return {name: change for name, change in changes.items() if change != 0}


@pytest.mark.parametrize("name", COMMANDS)
def test_by_default_only_the_last_stages_filters_move_and_only_a_little(tacit, trunk, stripes, name):
    done = tacit.run(*start(name, trunk, stripes, "--steps", 12, "--logdir", "run"))
    changes = moved(tacit, trunk, "run")
    assert changes.keys() == {key for key, w in load_file(trunk).items() if key.startswith("layer4") and w.ndim == 4}
    for key, change in changes.items():  # Adam moves a weight by about its rate a step, whatever the filter's size.
        assert change < (12 * 3e-4 / np.std(load_file(trunk)[key]) if "adam" in name else 0.01)
    assert "at the start: " in done.stderr and "untrained" not in done.stderr
    assert "224" not in done.stderr.splitlines()[0]

    tacit.run(*start(name, trunk, stripes, "--steps", 2, "--logdir", "full", "--adapt", "full", "--no-score"))
    assert {"conv1.weight", "bn1.running_mean", "layer1.0.bn1.weight"} <= moved(tacit, trunk, "full").keys()


@pytest.mark.parametrize("name", ["moco", "paws", "finetune", "identity"])
def test_a_gentle_run_resumes_to_the_same_bytes_and_is_the_same_on_two_ranks(tacit, trunk, stripes, name):
    more = {"identity": ["--shard-classes"], "paws": ["--embedding-width", 16]}.get(name, [])
    command = start(name, trunk, stripes, "--steps", 4, "--no-score", *more)
    tacit.run(*command, "--logdir", "whole")
    tacit.run(*command, "--logdir", "run", "--max-steps", 2)
    tacit.run(*(word for word in command if word not in (COMMANDS[name][-1], trunk)), "--logdir", "run")
    assert latest(tacit, "run") == latest(tacit, "whole")
    tacit.run(*command, "--logdir", "two", ranks=2)
    assert column(tacit, "two", "loss") == pytest.approx(column(tacit, "whole", "loss"), rel=1e-3)


def test_a_run_on_the_same_images_goes_on_in_full_and_a_gentle_one_gently(tacit, trunk, stripes):
    def adapt_from(init, data, run):
        tacit.run("paws", "--init", init, "--data", data, "--steps", 1, "--batch", 8, "--logdir", run, *CPU)
        return json.loads((tacit.folder / run / "config.json").read_text())["adapt"]

    assert adapt_from(trunk.parent / "run", stripes, "a") == "full"
    assert adapt_from(trunk.parent / "run", stripes / "val", "b") == "gentle"
    assert adapt_from("b", stripes / "val", "c") == "gentle"
    tacit.run("probe", "--fast", "--load", trunk, "--data", stripes, "--logdir", "probe", *CPU)
    result = tacit.json(*start("paws", trunk, stripes, "--steps", 50, "--max-steps", 1, "--logdir", "with-head"))
    bar = float(rows_of(tacit.folder / "with-head/health.csv")[-1]["bar"])
    assert bar == pytest.approx(max(result["top1_untrained"], result["knn_top1_untrained"]), abs=0.01)
    assert adapt_from("probe", stripes, "e") == "gentle"
    tacit.run("paws", "--sel", "snn_fine_tune", "--load", "c", "--steps", 1, *CPU)
    assert "--init" in tacit.refusal(*tacit.tiny(stripes, "d", "--adapt", "gentle"))
    assert "--adapt gentle" in tacit.refusal(*tacit.tiny(stripes, "d", "--trained-stages", 2))


def harmed(tacit, name, trunk, data):
    """Runs at ever higher rates, from harmless to collapsed, each in two launches. Gives the folder, the messages and
    the last reading of those that did not collapse."""
    runs = []
    for rate in (round(20 * 1.6**power) for power in range(13)):
        command = start(name, trunk, data, "--trained-stages", 4, "--trunk-rate", rate, "--steps", 3, "--logdir", rate)
        tacit.run(*command, "--max-steps", 1)
        said = tacit.run(*command).stderr
        last = rows_of(tacit.folder / f"{rate}/health.csv")[-1]
        if last["verdict"] == "collapsed":
            break
        runs.append((str(rate), said, last))
    return runs


@pytest.mark.parametrize("name", ["moco", "paws", "finetune"])
def test_a_fall_is_called_one(tacit, trunk, stripes, name):
    runs = harmed(tacit, name, trunk, stripes)
    for _, said, last in runs:
        fell = float(last["score"]) < float(last["bar"]) - 2
        assert (last["verdict"] == "worse") == ("warning: The run is worse than its start" in said) == fell
        assert not (fell and "longer" in said)
    worst, _, last = min(runs, key=lambda run: float(run[2]["score"]))
    assert tacit.json("report", worst, *CPU)["verdict"] == last["verdict"] == "worse"
    assert "untrained" not in (tacit.folder / worst / "report.html").read_text()


def test_without_labels_the_verdict_counts_the_neighbours_that_are_kept(tacit, trunk, stripes):
    (tacit.folder / "all").mkdir()
    for path in stripes.glob("train/*/*"):
        shutil.copy(path, tacit.folder / f"all/{path.parent.name}-{path.name}")

    def neighbours(load):
        tacit.run("embed", "--load", load, "--data", "all", "--out", "f.npy", *CPU)
        features = np.load(tacit.folder / "f.npy").astype(float)
        features /= np.linalg.norm(features, axis=1, keepdims=True)
        return np.argsort(2 * np.eye(len(features)) - features @ features.T)[:, :10]

    assert tacit.json(*start("moco", trunk, "all", "--steps", 40, "--logdir", "good"))["verdict"] == "learning"
    runs = harmed(tacit, "moco", trunk, "all")
    assert all((last["verdict"] == "drifted") == (float(last["kept"]) < 0.5) for _, _, last in runs)
    worst, _, last = min(runs, key=lambda run: float(run[2]["kept"]))
    kept = np.mean([np.isin(now, before) for now, before in zip(neighbours(worst), neighbours(trunk), strict=True)])
    assert float(last["kept"]) == pytest.approx(kept, abs=0.01) and kept < 0.9

    # With other neighbours on record, the same harmless run has lost its start's.
    command = start("moco", trunk, "all", "--steps", 2, "--logdir", "moved")
    tacit.run(*command, "--max-steps", 1)
    record = tacit.folder / "moved/start-neighbours.npy"
    np.save(record, np.roll(np.load(record), 24, 0))
    assert tacit.json(*command)["verdict"] == "drifted"


def test_the_first_releases_runs_resume_to_the_losses_that_they_would_have_had(tacit):
    """format-1-defaults holds two steps of each, in default folders. PAWS ran on two ranks, and so has two shards."""
    (tacit.folder / "ramps").mkdir()
    pixels = (np.arange(12 * 64) ** 2 % 251).astype(np.uint8)
    for name, header, values in (("images-idx3", [0x803, 12, 8, 8], pixels), ("labels-idx1", [0x801, 12], [0, 1] * 6)):
        contents = np.array(header, ">u4").tobytes() + bytes(values)
        (tacit.folder / f"ramps/train-{name}-ubyte").write_bytes(contents)
    shutil.copytree(Path(__file__).parents[1] / "run/format-1-defaults", tacit.folder / "runs")
    weights = Path(__file__).parents[1] / "run/format-1/latest.safetensors"
    flags = ("--data", "ramps", "--init", weights, "--batch", 8, "--epochs", 10, "--max-steps", 4, *CPU)
    for method, more, ranks, losses in (
        ("moco", (), 1, [4.9407687, 3.8485487]),
        ("paws", ("--embedding-width", 8), 2, [0.035788327, 0.042272747]),
    ):
        (run,) = (tacit.folder / "runs").glob(f"{method}-*")
        shutil.copytree(run, tacit.folder / method)
        tacit.run(method, *flags, *more, ranks=ranks)
        tacit.run(method, *flags, *more, "--logdir", method)
        for folder in (run, method):
            assert column(tacit, folder, "loss")[2:] == pytest.approx(losses, rel=1e-3)


@pytest.mark.skipif("TACIT_DATA" not in os.environ, reason="needs TACIT_DATA, and downloads 45 MB")
@pytest.mark.parametrize(("name", "score"), [("moco", "knn_top1"), ("paws", "top1")])
def test_published_weights_do_not_fall_on_photos(tacit, name, score):
    """A short form of benchmarks/pretrained_starts.py."""
    from huggingface_hub import snapshot_download

    weights = snapshot_download("timm/resnet18.a1_in1k", allow_patterns=["model.safetensors", "*config.json"])
    photos = Path(os.environ["TACIT_DATA"]) / "photos"
    result = tacit.json(*start(name, weights, photos), "--image-size", 96, "--steps", 20)
    assert result[score] >= max(result[f"{score}_untrained"], result.get("knn_top1_untrained", 0)) - 2 > 40
