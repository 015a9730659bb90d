"""`tacit dense`, `match`, and what `eval` and `report` do with a dense run."""

import json

import numpy as np
import pytest
from flow_files import read_flo, write_flo
from PIL import Image
from runs import column, latest
from safetensors.numpy import load_file

SMALL = ("--device", "cpu", "--precision", "fp32", "--threads", 1, "--widths", "8,8,16", "--batch", 2)
SYNTHETIC = ("dense", "--synthetic", "--image-size", "24x16", *SMALL)


@pytest.fixture
def shifted(tacit):
    """Plain pairs, whose targets show the source moved 3 to the right and 2 up. A side of 21 must be padded."""
    random, lines = np.random.default_rng(0), []
    (tacit.folder / "shifted").mkdir()
    for i in range(6):
        whole = random.integers(20, 256, (23, 21, 3), np.uint8)
        Image.fromarray(whole[:21, 3:]).save(tacit.folder / f"shifted/{i}a.png")
        Image.fromarray(whole[2:, :18]).save(tacit.folder / f"shifted/{i}b.png")
        write_flo(tacit.folder / f"shifted/{i}.flo", np.broadcast_to([3, -2], (21, 18, 2)))
        lines.append(f"{i}a.png {i}b.png {i}.flo\n")
    (tacit.folder / "shifted/filename_list.txt").write_text("".join(lines))
    return "shifted/filename_list.txt"


def test_the_published_network_has_its_parameter_count(tacit):
    widths = ("--widths", "16,32,64,96,128,128,196", "--image-size", "65x16", "--batch", 1)
    tacit.run(*SYNTHETIC[:2], "--device", "cpu", *widths, "--steps", 1, "--no-score", "--logdir", "run")
    tensors = load_file(tacit.folder / "run/latest.safetensors")
    assert sum(value.size for name, value in tensors.items() if name.startswith("encoder.")) == 7_754_920


def test_it_learns_and_eval_and_the_report_agree(tacit):
    result = tacit.json(*SYNTHETIC, "--steps", 150, "--score-steps", 100, "--logdir", "run")
    assert result["aepe_floor"] < result["aepe"] < 0.7 * result["aepe_untrained"]
    assert result["aepe"] == pytest.approx((result["aepe_same"] + result["aepe_different"]) / 2)
    assert "\n100,aepe," in (tacit.folder / "run/scores.csv").read_text()
    watched = tacit.json("eval", "--load", "run", "--watch", "--wait", 0, *SMALL[:6], ranks=2)
    names = ("aepe", "aepe_all", "aepe_zero_flow", "aepe_patches_different")
    assert [watched[name] for name in names] == [result[name] for name in names] and watched["finished"]
    tacit.run("report", "run", "--device", "cpu")
    assert (tacit.folder / "run/report.html").read_text().count('src="data:image') == 4
    assert b"images/match_different_1" in b"".join(path.read_bytes() for path in tacit.folder.glob("run/**/events*"))


def test_it_resumes_to_the_same_bytes_and_two_ranks_equal_one(tacit, shifted):
    def train(run, *more, ranks=1):
        tacit.run(*SYNTHETIC, "--pyramid", "--steps", 6, "--no-score", "--logdir", run, *more, ranks=ranks)

    train("whole")
    train("parts", "--max-steps", 2, "--loader-threads", 3, "--val", shifted)
    train("parts", "--max-steps", 3)
    tacit.run("dense", "--config", "parts/config.json", "--logdir", "parts")
    assert latest(tacit, "parts") == latest(tacit, "whole")
    train("ranks", ranks=2)
    assert column(tacit, "ranks", "loss") == pytest.approx(column(tacit, "whole", "loss"), rel=1e-3)


def test_the_schedules_are_the_published_ones(tacit):
    def rates(run, *flags):
        tacit.run(*SYNTHETIC, "--steps", 14, "--start-steps", 2, "--lr", 0.001, "--no-score", "--logdir", run, *flags)
        return [1000 * rate for rate in column(tacit, run, "lr")]

    assert rates("steps", "--schedule", "piecewise", "--drop-steps", "3,7") == [1] * 6 + [0.8] * 4 + [0.64] * 4
    cycle = [0.04, 0.04, 0.04, 0.52, 1, 0.88, 0.76, 0.64, 0.52, 0.4, 0.28, 0.16, 0.04, 0.04]
    assert rates("cycle", "--schedule", "one-cycle", "--cycle-steps", 10) == pytest.approx(cycle)


def test_written_pairs_train_and_are_scored_by_name(tacit):
    for name, identities in (("intra", "same"), ("inter", "different")):
        tacit.run("synth", "--out", name, "--count", 4, "--image-size", "48x32", "--identities", identities)
    flags = ("--data", "intra", "--val", "inter", "--low-resolution", "--epochs", 2, "--logdir", "run")
    result = tacit.json("dense", *SMALL, *flags)
    assert result["step"] == 4 and column(tacit, "run", "cross_geodesic")[0] > 0
    sets = tacit.json("eval", "--load", "run", *SMALL[:6], "--val", "intra", "--val", "other=inter")["sets"]
    assert sets["other"]["aepe"] == result["aepe"] != sets["intra"]["aepe"]
    doubled = tacit.json("eval", "--load", "run", *SMALL[:6], "--flow-scale", 2)
    assert doubled["aepe_zero_flow"] == pytest.approx(2 * result["aepe_zero_flow"])


def test_plain_pairs_train_and_match_finds_their_shift(tacit, shifted):
    result = tacit.json("dense", *SMALL, "--data", shifted, "--steps", 120, "--logdir", "run")
    assert result["aepe_zero_flow"] == pytest.approx(13**0.5)
    assert result["aepe"] < result["aepe_untrained"] / 2

    # A training pair, too large by a factor of two.
    for name in "ab":
        small = Image.open(tacit.folder / f"shifted/0{name}.png")
        small.resize((36, 42), Image.Resampling.NEAREST).save(tacit.folder / f"{name}.png")
    small = ("match", "--load", "run", "--device", "cpu", "shifted/0a.png", "shifted/0b.png", "--out", "small.flo")
    tacit.run(*small, "--raw")
    raw_flow = read_flo(tacit.folder / "small.flo")
    assert np.median(raw_flow[2:, :15], (0, 1)).tolist() == [3, -2]
    tacit.run(*small, "--raw", "--radius", 3)
    assert np.linalg.norm(read_flo(tacit.folder / "small.flo"), axis=2).max() == 3
    tacit.run(*small)
    small_flow = read_flo(tacit.folder / "small.flo")
    assert np.abs(small_flow - [3, -2]).mean() < np.abs(raw_flow - [3, -2]).mean() and (small_flow % 1).any()
    Image.fromarray(np.arange(36) < 20 + np.zeros((42, 1))).save(tacit.folder / "left.png")
    match = ("match", "--load", "run", "--device", "cpu", "a.png", "b.png")
    tacit.run(*match)
    assert (read_flo(tacit.folder / "match.flo") == 2 * small_flow.repeat(2, 0).repeat(2, 1)).all()
    assert tacit.json(*match, "--source-mask", "left.png") == {"flow": "match.flo", "picture": "match.png"}
    flow = read_flo(tacit.folder / "match.flo")
    assert flow.shape == (42, 36, 2) and flow[:, :20].any() and not flow[:, 20:].any()
    assert Image.open(tacit.folder / "match.png").width > 4 * 18

    assert "a.png is an input" in tacit.refusal(*match, "--out", "a.flo")
    assert "shifted/0a.png is 21x18" in tacit.refusal(*match, "--target-mask", "shifted/0a.png")
    assert "none.png cannot be read" in tacit.refusal(*match[:-1], "none.png")
    Image.new("RGB", (9, 9)).save(tacit.folder / "black.png")
    assert "black.png is all black" in tacit.refusal(*match[:-1], "black.png")


def test_bad_input_is_named(tacit, shifted, stripes):
    for flags, message in (
        ((), "--data is missing"),
        (("--synthetic", "--data", shifted), "Leave out --data"),
        (("--data", shifted, "--batch", 8), "has 6 pairs"),
        (("--data", shifted, "--geodesic-weight", 1), "--geodesic-weight needs pairs with geodesics"),
        (("--data", shifted, "--widths", "8,x"), "a number in --widths"),
        (("--data", shifted, "--widths", "8,8,8,8,8,8"), "to one pixel"),
        (("--data", shifted, "--level-weights", "1,1,1"), "--level-weights must be 1 to 2"),
        (("--data", shifted, "--drop-steps", 5), "--drop-steps needs --schedule piecewise"),
    ):
        assert message in tacit.refusal("dense", "--device", "cpu", *flags)

    tacit.run("dense", *SMALL, "--data", shifted, "--steps", 1, "--no-score", "--logdir", "run")
    tacit.run(*SYNTHETIC[:-4], "--init", "run", "--steps", 1, "--no-score", "--logdir", "next")
    for command in (
        ("embed", "--load", "run", "--data", stripes, "--out", "f.npy"),
        ("predict", "--load", "run", "--data", stripes),
        ("export", "--load", "run", "--out", "trunk.safetensors"),
        ("probe", "--load", "run", "--data", stripes),
        ("moco", "--init", "run", "--data", stripes),
    ):
        assert "weights of a dense run" in tacit.refusal(*command), command
    assert "needs pairs" in tacit.refusal("eval", "--load", "run", "--val", stripes)
    assert "needs pairs" in tacit.refusal("report", "run", "--data", stripes)
    assert "not for a dense run" in tacit.refusal("eval", "--load", "run", "--image-size", 32)
    assert list(tacit.json("eval", "--load", "run", *SMALL[:6])["sets"]) == ["train"]
    assert "a run on other pairs" in tacit.refusal(*SYNTHETIC, "--logdir", "run")

    (tacit.folder / "shifted/4.flo").write_bytes(b"PIEH")
    assert "4.flo" in tacit.refusal("dense", *SMALL, "--data", shifted, "--logdir", "never")
    assert not (tacit.folder / "never").exists()


def test_a_run_that_loses_to_zero_flow_is_told_so(tacit):
    done = tacit.run(*SYNTHETIC, "--steps", 1, "--logdir", "run", "--json")
    result = json.loads(done.stdout)
    assert result["aepe"] > result["aepe_zero_flow"] and result["verdict"] == "worse"
    assert "warning: The run does not beat zero flow" in done.stderr
    assert tacit.json("report", "run")["verdict"] == "worse"
