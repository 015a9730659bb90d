"""Looking at run folders, and at runs that are under way."""

import csv
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager


def latest(tacit, run):
    return (tacit.folder / run / "latest.safetensors").read_bytes()


def column(tacit, run, name):
    with open(tacit.folder / run / "metrics.csv", newline="") as file:
        return [float(row[name]) for row in csv.DictReader(file)]


def row_count(run):
    """Whole rows only, so the run may be writing one."""
    return (run / "metrics.csv").read_bytes().count(b"\n") - 1 if (run / "metrics.csv").exists() else 0


def wait_until(condition, process):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.005)


def wait_for_rows(tacit, process, run, rows):
    wait_until(lambda: row_count(tacit.folder / run) >= rows, process)


def preloading(tacit, code):
    """The environment in which this C++ takes the place of the system's functions."""
    source = tacit.folder / "preloaded.cpp"
    source.write_text(code)
    subprocess.run([shutil.which("c++"), "-shared", "-fPIC", source, "-o", source.with_suffix(".so")], check=True)
    return {"LD_PRELOAD": str(source.with_suffix(".so"))}


def at_rename(tacit, statement):
    """The environment in which a program runs this C++ before each rename, so a signal needs no lucky timing."""
    code = f"""#include <csignal>
#include <cstring>
extern "C" int renameat(int, const char*, int, const char*);
extern "C" int rename(const char* from, const char* to) {{
  static int count = 0;
  {statement}
  return renameat(-100, from, -100, to);
}}"""
    return preloading(tacit, code)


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
