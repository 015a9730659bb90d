"""What --precision comes to on a CPU."""

import json
import platform

import numpy as np
import pytest
from safetensors.numpy import load_file

VIT = ("--arch", "vit_tiny_patch16", "--image-size", 32)


def precision_of(tacit, run):
    return json.loads((tacit.folder / run / "config.json").read_text())["precision"]


def test_auto_takes_16_bits_on_x86(tacit, stripes):
    tacit.run(*tacit.tiny(stripes, "run", "--max-steps", 1, "--no-score"))
    assert precision_of(tacit, "run") == ("bf16" if platform.machine() == "x86_64" else "fp32")


@pytest.mark.parametrize(("precision", "ranks"), [("fp32", 1), ("bf16", 1), ("fp32", 2)])
def test_auto_resumes_a_run_at_its_own_precision_and_to_the_same_bytes(tacit, stripes, precision, ranks):
    def train(run, steps, *flags):
        tacit.run(*tacit.tiny(stripes, run, "--max-steps", steps, "--no-score", *flags), ranks=ranks)
        return load_file(tacit.folder / run / "latest.safetensors")

    unbroken = train("unbroken", 4, "--precision", precision)
    train("resumed", 2, "--precision", precision)
    resumed = train("resumed", 4)
    assert precision_of(tacit, "resumed") == precision
    assert all(np.array_equal(resumed[name], unbroken[name]) for name in unbroken)


def test_the_first_check_is_of_the_untrained_network_however_the_first_step_went(tacit, stripes):
    def rows(run, rate):
        tacit.run(*tacit.tiny(stripes, run, "--max-steps", 1, "--no-score", "--lr", rate))
        return (tacit.folder / run / "health.csv").read_text().splitlines()[1:]

    gentle, violent = rows("gentle", 1e-6), rows("violent", 1)
    assert gentle[0].startswith("0,") and gentle[0] == violent[0]
    assert gentle[1].split(",")[3] != violent[1].split(",")[3]  # The spread.


def test_int8_gives_a_transformers_features_nearly_and_whatever_the_batch(tacit, stripes):
    tacit.run("finetune", "--data", stripes, *VIT, "--max-steps", 1, "--batch", 4, "--no-score", "--logdir", "vit")

    def features(precision, *flags):
        tacit.run("embed", "--load", "vit", "--data", stripes, "--out", "f.npy", "--precision", precision, *flags)
        return np.load(tacit.folder / "f.npy")

    exact, narrow = features("fp32"), features("int8")
    assert ((narrow * exact).sum(1) / np.linalg.norm(narrow, axis=1) / np.linalg.norm(exact, axis=1)).min() >= 0.99
    assert not np.array_equal(narrow, features("bf16"))
    assert np.array_equal(narrow, features("int8", "--batch", 5, "--threads", 1))


def test_int8_is_refused_where_it_would_not_be_used(tacit, stripes, trunk):
    for command in (tacit.tiny(stripes, "run"), ("train", "--data", stripes, "--init", trunk), ("bench", "infonce")):
        assert "--precision int8 is for inference" in tacit.refusal(*command, "--precision", "int8")
    embed = ("embed", "--load", trunk, "--data", stripes, "--out", "f.npy", "--precision", "int8")
    assert "--no-fusion" in tacit.run(*embed, "--no-fusion", status=2).stderr
    assert "int8 is not available on reference" in tacit.run(*embed, "--device", "reference", status=2).stderr
    assert not any(tacit.folder.iterdir())
