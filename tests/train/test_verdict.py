"""The verdict without labels, and the --steps that `tacit train` records."""

import json
import math

import numpy as np
import pytest
from PIL import Image
from runs import rows_of


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    """96 blends of four random colours, which a tiny network soon tells apart."""
    root = tmp_path_factory.mktemp("patches")
    for i, corners in enumerate(np.random.default_rng(0).integers(0, 256, (96, 2, 2, 3), dtype=np.uint8)):
        Image.fromarray(corners).resize((20, 20), Image.Resampling.BILINEAR).save(root / f"{i}.png")
    return root


def train(tacit, data, *more, **options):
    """Returns the verdict, and the warnings other than those about speed."""
    flags = ("--recipe", "fashion", *tacit.TINY, "--stem", "large", "--width", 0.125, "--device", "cpu", "--threads", 1)
    done = tacit.run("moco", "--data", data, "--logdir", "run", *flags, "--no-score", "--json", *more, **options)
    warnings = [line for line in done.stderr.splitlines() if line.startswith("warning") and "waiting" not in line]
    return json.loads(done.stdout)["verdict"], warnings


def test_a_healthy_run_gets_no_warning_though_its_loss_rises_at_first(tacit, patches):
    assert train(tacit, patches, "--lr", 0.01, "--steps", 220, "--max-steps", 4) == ("undecided", [])
    assert train(tacit, patches, "--lr", 0.01, "--steps", 220) == ("learning", [])

    losses = [float(row["loss"]) for row in rows_of(tacit.folder / "run/metrics.csv")]
    assert losses[0] < losses[4]
    readings = rows_of(tacit.folder / "run/health.csv")
    assert [row["step"] for row in readings] == ["0", "4", "100", "200", "220"]
    assert readings[1]["chance_loss"] == ""
    assert float(readings[-1]["chance_loss"]) == pytest.approx(math.log(41), rel=1e-5)
    assert float(readings[-1]["loss"]) == pytest.approx(np.mean(losses[-20:]), rel=1e-5)

    tacit.run("embed", "--load", "run", "--data", patches, "--out", "f.npy", "--threads", 1)
    features = np.load(tacit.folder / "f.npy").astype(float)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    variances = np.linalg.svd(features - features.mean(0), compute_uv=False) ** 2 / len(features)
    shares = variances[variances > 0] / variances.sum()
    assert float(readings[-1]["spread"]) == pytest.approx(variances.sum() ** 0.5, rel=1e-3)
    assert float(readings[-1]["effective_rank"]) == pytest.approx(np.exp(-shares @ np.log(shares)), rel=1e-3)


def test_identical_images_are_named_once_before_training(tacit):
    (tacit.folder / "same").mkdir()
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 20, 3), dtype=np.uint8))
    for i in range(512):
        image.save(tacit.folder / f"same/{i}.{'bmp' if i % 2 else 'png'}")
    verdict, warnings = train(tacit, "same", "--max-steps", 3)
    assert verdict == "identical_images"
    assert len(warnings) == 1 and "identical" in warnings[0] and "tacit check" in warnings[0]
    assert rows_of(tacit.folder / "run/health.csv")[0]["verdict"] == "identical_images"


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_rate_that_collapses_the_run_is_named(tacit, patches, ranks):
    verdict, warnings = train(tacit, patches, "--lr", 100, "--steps", 40, ranks=ranks)
    assert verdict == "collapsed"
    assert len(warnings) == 1 and "collapsed" in warnings[0] and "--lr" in warnings[0]


def test_a_loss_that_stays_at_chance_is_named(tacit, patches):
    verdict, warnings = train(tacit, patches, "--lr", 0, "--temperature", 10, "--steps", 310, "--width", 0.0625)
    assert verdict == "not_learning"
    assert len(warnings) == 1 and "guessing gives 3.71" in warnings[0]


def test_steps_hold_the_whole_schedule_and_are_part_of_the_run(tacit, patches):
    command = tacit.tiny(patches, "run", "--no-score", "--lr", 0.01)
    assert tacit.json(*command, "--steps", 3)["step"] == 3
    rates = [float(row["lr"]) for row in rows_of(tacit.folder / "run/metrics.csv")]
    assert rates == pytest.approx([0.01, 0.0075, 0.0025])
    assert "--steps 3" in tacit.refusal(*command)
