"""A short seeded run of the fuzzers' entry points. tools/fuzz is the long one."""

import subprocess

from conftest import BUILD
from seeds import PARSERS, write_seeds


def test_damaged_files_are_read_or_refused_in_one_line(tmp_path):
    write_seeds(tmp_path)
    for parser in PARSERS:
        rounds = 2000 if parser in ("safetensors", "npy", "pickle", "idx", "pair-list") else 200
        files = sorted((tmp_path / parser).iterdir())
        command = [BUILD / "bin/mutate_inputs", parser, str(rounds), *files]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, (parser, done.stderr)
        results = [tuple(map(int, line.split())) for line in done.stdout.splitlines()]
        assert len(results) == len(files) > 0
        for file, (whole, damaged) in zip(files, results, strict=True):
            if parser == "weights" and not file.name.startswith("whole"):  # A few tensors of a network.
                assert (whole, damaged) == (0, 0)
            else:
                assert whole == 1 and 0 < damaged < rounds, file
