import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

BUILD = Path(os.environ.get("TACIT_BUILD", Path(__file__).parents[1] / "build"))
sys.path.insert(0, str(BUILD / "python"))

# Features are computed anew, unless a test names a store. Otherwise two ways to an answer would share one.
os.environ["TACIT_STORE_MIB"] = "0"

# Open MPI 4 can be told to add nothing to standard error. Version 5 adds a banner when a rank fails, and log lines.
os.environ["OMPI_MCA_orte_execute_quiet"] = "1"  # noqa: SIM112 (Open MPI spells it so)
OPEN_MPIS_OWN_WORDS = re.compile(
    r"^-{70,}\nprterun detected that one or more processes exited (?s:.*?)^-{70,}\n"
    r"|^\[\S+\] PMIX ERROR.*\n"
    # Each rank writes this one in three pieces, which interleave with other ranks'.
    r"|^(\[\S+\]\[btl_tcp_proc\.c\S+ (Unable to find reachable pairing between local and remote interfaces|\n)*)+",
    re.MULTILINE,
)

CPU = ("--device", "cpu", "--precision", "fp32", "--threads", 1)


class Tacit:
    """Runs the program in a test's own folder."""

    # A network small enough for dozens of runs.
    TINY = ("--arch", "resnet18", "--width", "0.0625", "--image-size", "16", "--batch", "16", "--queue", "40")

    def __init__(self, folder):
        self.folder = folder
        self.build = BUILD
        self.env = {}

    def command(self, *arguments, ranks=1):
        mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", ranks] if ranks > 1 else []
        return [str(word) for word in (*mpirun, BUILD / "bin/tacit", *arguments)]

    def run(self, *arguments, ranks=1, status=0, **options):
        command, env = self.command(*arguments, ranks=ranks), os.environ | self.env
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True, timeout=600, **options)
        assert done.returncode == status, done.stderr
        done.stderr = OPEN_MPIS_OWN_WORDS.sub("", done.stderr)
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments, **options):
        """The one line that bad input gets."""
        lines = self.run(*arguments, status=2, **options).stderr.splitlines()
        assert len(lines) == 1, lines
        return lines[0]

    def tiny(self, data, logdir, *more):
        return (
            "moco",
            "--v2",
            "--device",
            "cpu",
            "--threads",
            1,
            *self.TINY,
            "--data",
            data,
            "--logdir",
            logdir,
            *more,
        )


@pytest.fixture
def tacit(tmp_path):
    return Tacit(tmp_path)


@pytest.fixture(scope="session")
def stripes(tmp_path_factory):
    """72 training and 21 validation images, as JPEG and PNG, in three classes of stripes."""
    root = tmp_path_factory.mktemp("stripes")
    random = np.random.default_rng(0)
    for split, count in (("train", 24), ("val", 7)):
        for name, (down, across) in {"flat": (1, 0), "slanted": (1, 1), "upright": (0, 1)}.items():
            (root / split / name).mkdir(parents=True)
            for i in range(count):
                y, x = np.mgrid[: random.integers(30, 50), : random.integers(30, 50)]
                wave = np.sin((down * y + across * x) * random.uniform(0.2, 0.5) + random.uniform(0, 6))
                pixels = 128 + wave[..., None] * random.uniform(20, 90, 3) + random.normal(0, 12, (*y.shape, 3))
                image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
                image.save(root / split / name / f"{i}.{'jpg' if i % 2 else 'png'}")
    return root


@pytest.fixture(scope="session")
def trunk(tmp_path_factory, stripes):
    """Pretrained weights, as another framework would hold them: a tiny ResNet that knows the stripes."""
    tacit = Tacit(tmp_path_factory.mktemp("trunk"))
    model = ("--arch", "resnet18", "--width", 0.0625, "--image-size", 16, "--precision", "fp32", "--threads", 1)
    tacit.run("finetune", "--data", stripes, *model, "--epochs", 30, "--no-score", "--logdir", "run", "--device", "cpu")
    tacit.run("export", "--load", "run", "--out", "trunk.safetensors")
    return tacit.folder / "trunk.safetensors"
