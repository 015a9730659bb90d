"""Run folders of every method, as the first release wrote them, resume and are scored as that release did."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from first_release import COMMANDS, CPU, DEEP, DEEP_FOLDER, FOLDER, losses, words, write_data, write_deep_data
from safetensors import safe_open

EXPECTED = json.loads((FOLDER / "expected.json").read_text())
FOLDERS = {name: run["folder"] for name, run in EXPECTED.items()}


@pytest.fixture
def old(tacit):
    write_data(tacit.folder)
    shutil.copytree(FOLDER / "runs", tacit.folder / "runs")
    return tacit


def resume(old, name, *more):
    program, *arguments = words(name, FOLDERS, 4)
    done = subprocess.run(
        [old.build / "bin" / program, *arguments, *more], cwd=old.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "resumed at step 2" in done.stdout + done.stderr


def description(run):
    with safe_open(run / "latest.safetensors", "np") as file:
        return file.metadata().get("model")


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_resumes_to_the_losses_of_an_unbroken_run(old, name, named):
    run = old.folder / FOLDERS[name]
    assert description(run) is None
    resume(old, name, *("--logdir", run) * named)
    assert losses(run) == pytest.approx(EXPECTED[name]["losses"], rel=1e-3)
    assert len(list((old.folder / "runs").iterdir())) == len(COMMANDS)
    assert json.loads(description(run))["input"]["size"] == [8, 8]


@pytest.mark.parametrize("name", COMMANDS)
def test_eval_embed_predict_and_report_give_what_that_release_gave(old, name):
    expected, run = EXPECTED[name], ("--load", FOLDERS[name], *CPU.split())
    scores = old.json("eval", *run)
    assert {key: scores[key] for key in expected["scores"]} == pytest.approx(expected["scores"], rel=1e-3)
    assert "left out" not in old.run("report", FOLDERS[name]).stderr
    if name == "dense":
        return
    flags, features = expected["features"]
    old.run("embed", *run, "--data", "ramps", "--out", "f.npy", *flags)
    np.testing.assert_allclose(np.load(old.folder / "f.npy")[-1, :8], features, rtol=1e-3, atol=1e-5)
    rows = old.json("predict", *run, "--data", "ramps")["predictions"][:4]
    assert [row["confidence"] for row in rows] == pytest.approx(expected["confidences"], abs=1e-4)


def test_an_export_gives_the_features_of_its_run(old):
    for name, weights in (("export", FOLDER / "trunk.safetensors"), ("run", FOLDERS["moco"])):
        old.run("embed", "--load", weights, "--data", "ramps", "--out", f"{name}.npy", *CPU.split())
    np.testing.assert_array_equal(np.load(old.folder / "export.npy"), np.load(old.folder / "run.npy"))


@pytest.mark.parametrize("named", [False, True])
def test_a_run_on_16_bit_images_keeps_their_full_range(tacit, named):
    write_deep_data(tacit.folder)
    (run,) = shutil.copytree(DEEP_FOLDER / "runs", tacit.folder / "runs").iterdir()
    expected = json.loads((DEEP_FOLDER / "expected.json").read_text())
    for step in (2, 4):
        assert "resumed at step 2" in tacit.run(*DEEP, "--max-steps", step, *("--logdir", run) * named).stderr
        tacit.run("embed", "--load", run, "--data", "sensor", "--out", "f.npy", *CPU.split())
        actual = np.load(tacit.folder / "f.npy")[-1]
        np.testing.assert_allclose(actual, expected[f"features at step {step}"], rtol=1e-3, atol=1e-5)
    assert losses(run) == pytest.approx(expected["losses"], rel=1e-3)
    tacit.run("probe", "--load", run, "--data", "sensor", "--steps", 1, "--logdir", "probe", *CPU.split())
    assert json.loads(description(tacit.folder / "probe"))["input"]["pixel_range"] == "full"


def test_a_default_that_went_unrecorded_cannot_be_changed(old):
    _, *arguments = words("moco", FOLDERS, 4)
    refusal = old.refusal(*arguments, "--logdir", FOLDERS["moco"], "--framing", "whole")
    assert "a run with --framing centre, and this one has --framing whole" in refusal
