"""Users' text stays text, and what tacit says is true."""

import csv
import io
import os
import pty
import re
import shutil
import subprocess

import pytest
from conftest import CPU
from runs import rows_of

CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e]")


def test_no_class_becomes_a_formula_and_predictions_read_back_as_labels(tacit, trunk, stripes):
    names = ["=1+1", "+a", "-a", "@a", "-1", "-0.5", "-inf", "a;=b"]
    for name, image in zip(names, sorted(stripes.glob("train/*/*.png"))[::4], strict=False):
        (tacit.folder / "sorted" / name).mkdir(parents=True)
        shutil.copy(image, tacit.folder / "sorted" / name)
    table = tacit.run("predict", "--load", trunk, "--labeled", "sorted", "--data", "sorted", "--top-k", 1, *CPU).stdout
    cells = {row["class"] for row in csv.DictReader(io.StringIO(table))}
    assert cells == {"'=1+1", "'+a", "'-a", "'@a", "-1", "-0.5", "'-inf", "a;=b"} and '"a;=b"' in table
    (tacit.folder / "labels.csv").write_text(table)
    assert set(tacit.json("check", "labels.csv")["classes"]) == set(names) - {"-1"}  # In a list, that is no label.


@pytest.fixture
def hostile(tacit, stripes):
    """Escapes in the names of the folder, its classes, a duplicate, a damaged image and a file that is no image."""
    root = tacit.folder / "\x1b[2J\ndata"
    for name, shown in {"flat": "\x1b]0;title\x07", "slanted": "two\nlines\x9b", "upright": "\u202eup\r"}.items():
        shutil.copytree(stripes / "val" / name, root / shown)
    shutil.copy(stripes / "val/flat/0.png", root / "\u202eup\r/\x1b[31m.png")
    (root / "\u202eup\r/\x1b[32m.jpg").write_bytes(b"\xff\xd8\xff")
    (root / "\x1b[33m.txt").write_text("")
    return root.name


@pytest.mark.parametrize(
    "command",
    [
        "check DATA",
        "check DATA/missing",
        "knn --load TRUNK --data DATA",
        "eval --load TRUNK --data DATA",
        "embed --load TRUNK --data DATA --out DATA.npy",
        "predict --load TRUNK --data DATA --labeled DATA",
        "search --load TRUNK --data DATA DATA --top-k 1",
        "search --load TRUNK --data DATA DATA --top-k 1 --ranks 2",
        "probe --fast --load TRUNK --data DATA --logdir DATA-run",
        "paws --init TRUNK --data DATA --steps 1",
        "finetune --load TRUNK --data DATA --val DATA --steps 1",
        "train DATA --init TRUNK --steps 1 --logdir DATA-run",
        "synth --count 1 --image-size 16 --out DATA-pairs",
    ],
)
def test_a_terminal_is_sent_no_control_character_of_a_name(tacit, trunk, hostile, command):
    words = [word.replace("DATA", hostile).replace("TRUNK", str(trunk)) for word in command.split()]
    reader, terminal = pty.openpty()
    with subprocess.Popen(tacit.command(*words), cwd=tacit.folder, stdout=terminal, stderr=subprocess.PIPE) as process:
        os.close(terminal)
        messages = process.stderr.read().decode()
    with open(reader, "rb", buffering=0) as screen:
        shown = screen.read(2**16).decode().replace("\r\n", "\n") if command.startswith(("predict", "search")) else ""
    assert process.returncode == (2 if "missing" in command else 0), messages
    assert r"\x1b" in messages and not CONTROLS.search(messages + shown) and "\nlines" not in messages


def test_a_word_that_is_not_understood_is_named_with_the_nearest(tacit):
    assert '"embedd" is not a command. The nearest is "embed"' in tacit.refusal("embedd", "--data", "x")
    assert "--bach is not a flag of moco. The nearest is --batch" in tacit.refusal("moco", "--bach", 3, "--v2")
    assert '"photos" was not expected' in tacit.refusal("moco", "photos", "more")
    assert "--data" in tacit.refusal("train", "here", "--data", "there")


def test_paws_calls_only_its_loss_the_loss(tacit, stripes):
    said = tacit.run("paws", "--data", stripes, *tacit.TINY[:8], "--steps", 60, "--logdir", "run", *CPU).stderr
    assert "The cross-entropy is" in said and "The loss is" not in said
    tacit.run("report", "run", *CPU)
    assert "<div class=card>cross-entropy<b>" in (tacit.folder / "run/report.html").read_text()


def test_resuming_changes_no_reading(tacit, stripes):
    tacit.run(*tacit.tiny(stripes, "whole", "--steps", 25))
    tacit.run(*tacit.tiny(stripes, "run", "--steps", 25, "--max-steps", 22))
    tacit.run(*tacit.tiny(stripes, "run", "--steps", 25))
    assert rows_of(tacit.folder / "run/health.csv")[::2] == rows_of(tacit.folder / "whole/health.csv")
