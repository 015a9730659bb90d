"""Looking at run folders, and at runs that are under way."""

import csv
import os
import re
import subprocess
import time
from contextlib import contextmanager


def latest(tacit, run):
    return (tacit.folder / run / "latest.safetensors").read_bytes()


def column(tacit, run, name):
    with open(tacit.folder / run / "metrics.csv", newline="") as file:
        return [float(row[name]) for row in csv.DictReader(file)]


def wait_for_rows(tacit, process, run, rows):
    metrics, deadline = tacit.folder / run / "metrics.csv", time.monotonic() + 120
    while not (metrics.exists() and metrics.read_text().count("\n") > rows):
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def started(tacit, arguments, run, rows):
    """A training in the background that has logged some steps."""
    options = {"cwd": tacit.folder, "env": os.environ | tacit.env, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(tacit.command(*arguments), **options) as process:
        try:
            wait_for_rows(tacit, process, run, rows)
            yield process
        finally:
            process.kill()


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def messages_until(tacit, arguments, pattern):
    """What a long command says up to the first line that matches. It is then killed."""
    lines = []
    with subprocess.Popen(tacit.command(*arguments), cwd=tacit.folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr:
                lines.append(line)
                if re.search(pattern, line):
                    return lines
        finally:
            process.kill()
    raise AssertionError(f"it ended without {pattern}: {lines}")
