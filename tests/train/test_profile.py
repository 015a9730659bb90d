"""--profile: its tables and its Chrome trace."""

import json
import re
from collections import Counter

import pytest
from runs import latest


def steps_in(path):
    """For each step of a trace, the ops that lie within it."""
    events = json.loads(path.read_text())["traceEvents"]
    assert {event["ph"] for event in events} == {"X"}
    ops = [event for event in events if event["cat"] != "step"]
    for before, after in zip(ops, ops[1:], strict=False):
        assert before["ts"] <= before["ts"] + before["dur"] <= after["ts"] + 0.002  # Each is rounded.
    steps = [event for event in events if event["cat"] == "step"]
    within = [[op for op in ops if step["ts"] <= op["ts"] <= step["ts"] + step["dur"] + 0.002] for step in steps]
    assert sum(map(len, within)) == len(ops)
    return within


def table(messages, heading):
    """Each row's nodes, milliseconds and share."""
    text = messages.split(f"\n\n{heading} ")[1].split("\n\n")[0]
    rows = re.findall(r"^(\S.*?) +(\d+) +(\d+\.\d{3}) +([\d.]+)%", text, re.MULTILINE)
    return {name: (int(nodes), float(ms), float(share)) for name, nodes, ms, share in rows}


def test_a_bench_is_profiled(tacit):
    done = tacit.run("bench", "paws-wrn-32", "--device", "cpu", "--batch", 2, "--steps", 1, "--threads", 1, "--profile")
    assert json.loads(done.stdout)["workload"] == "paws-wrn-32"
    steps, ops = steps_in(tacit.folder / "tacit-trace.json"), table(done.stderr, "op")
    assert len(steps) == 2  # Of three, as the first is left out.
    assert {name: row[0] for name, row in ops.items()} == Counter(op["name"] for op in steps[0])
    assert ops["Conv"][0] + ops["ConvMoments"][0] == 2 * 28  # WideResNet-28 at two sizes.
    for name, (_, ms, _) in ops.items():  # The median of two is their mean.
        traced = sum(op["dur"] for step in steps for op in step if op["name"] == name) / 2
        assert ms == pytest.approx(traced / 1000, abs=1e-3), name
    assert sum(row[2] for row in table(done.stderr, "phase").values()) == pytest.approx(100, abs=0.3)

    stem = next(op["args"] for op in steps[0] if op["name"] in ("Conv", "ConvMoments"))
    assert (stem["sizes"], stem["flops"]) == ("164x32x32x3 to 16, 3x3", 2 * 164 * 32 * 32 * 27 * 16)


@pytest.mark.parametrize("ranks", [1, 2])
def test_profiling_a_training_changes_no_byte(tacit, stripes, ranks):
    flags = ("--image-size", 8, "--max-steps", 13)
    assert "profile" not in tacit.run(*tacit.tiny(stripes, "plain", *flags), ranks=ranks).stderr
    messages = tacit.run(*tacit.tiny(stripes, "timed", *flags, "--profile"), ranks=ranks).stderr
    assert latest(tacit, "timed") == latest(tacit, "plain")
    assert not (tacit.folder / "plain/tacit-trace.json").exists()

    steps = steps_in(tacit.folder / "timed/tacit-trace.json")
    assert [sum(op["name"] == "InfoNce" for op in step) for step in steps] == [1] * 10  # No scoring among them.
    assert table(messages, "phase").keys() == {"keys", "forward", "backward", "update"}
    assert ("AllReduce" in table(messages, "op")) == (ranks > 1)

    assert "no step was left" in tacit.run(*tacit.tiny(stripes, "timed", *flags, "--profile"), ranks=ranks).stderr
    assert steps_in(tacit.folder / "timed/tacit-trace.json") == steps


def test_a_trace_that_cannot_be_written_loses_no_result(tacit):
    (tacit.folder / "tacit-trace.json").mkdir()
    done = tacit.run("bench", "infonce", "--device", "cpu", "--batch", 4, "--steps", 1, "--profile")
    assert "the trace is not saved" in done.stderr and "InfoNce" in table(done.stderr, "op")
    assert json.loads(done.stdout)["batch"] == 4


def test_what_has_no_ops_is_refused(tacit, stripes):
    assert "--profile" in tacit.refusal("bench", "loader-224", "--data", stripes, "--profile")
    tacit.run(*tacit.tiny(stripes, "run", "--max-steps", 1, "--no-score"))
    assert "--profile" in tacit.refusal("probe", "--fast", "--load", "run", "--data", stripes, "--profile")
