#!/usr/bin/env python3
"""Spoils the CUDA kernels in one place at a time, and expects a test to fail.

It removes each barrier, cp.async wait and bounds guard, and changes constants, factors, sums and comparisons.
It works on copies, needs a Ninja build with cuda_kernels_test built, and takes about ten seconds for each mutant.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

KERNELS = Path(__file__).resolve().parents[3] / "kernels" / "cuda"

# For each file: the source that is rebuilt with it, and the tag of the tests that run that source.
TARGETS = {
    "add_norm.cu": ("add_norm.cu", "[add_norm]"),
    "attention.cu": ("attention.cu", "[attention]"),
    "attention_math.cuh": ("attention.cu", "[attention]"),
    "batch_norm.cu": ("batch_norm.cu", "[batch_norm]"),
    "batch_norm_sums.cu": ("batch_norm_sums.cu", "[batch_norm]"),
    "bias.cu": ("bias.cu", "[bias]"),
    "channels.cuh": ("gelu.cu", "[gelu]"),
    "common.cuh": ("info_nce.cu", "[info_nce]"),
    "copy.cu": ("copy.cu", "[plain]"),
    "dense.cu": ("dense.cu", "[dense]"),
    "dino.cu": ("dino.cu", "[dino]"),
    "embeddings.cu": ("embeddings.cu", "[embeddings]"),
    "gelu.cu": ("gelu.cu", "[gelu]"),
    "info_nce.cu": ("info_nce.cu", "[info_nce]"),
    "margin.cu": ("margin.cu", "[margin]"),
    "neighbours.cu": ("neighbours.cu", "[neighbours]"),
    "optimizer.cu": ("optimizer.cu", "[optimizer]"),
    "packs.cuh": ("batch_norm.cu", "[batch_norm]"),
    "pointwise.cu": ("pointwise.cu", "[plain]"),
    "pool.cu": ("pool.cu", "[pool]"),
    "prelu.cu": ("prelu.cu", "[prelu]"),
    "reduce.cu": ("reduce.cu", "[plain]"),
    "soft_labels.cu": ("soft_labels.cu", "[soft_labels]"),
    "update.cu": ("update.cu", "[update]"),
    "views.cu": ("views.cu", "[views]"),
}

# A kind, a pattern, and what replaces the pattern's first group.
RULES = [
    ("barrier", r"(__syncthreads\(\));", ""),
    ("wait", r"(wait_for_copies\(\));", ""),
    ("guard", r"if \(([^;{]* >= [^;{]*?|!owns_channel\([\w.]+\)|!walk.active\(\))\) (?:return|product)", "false"),
    ("guard", r"if \(([^;{]* < [^;{]*?|walk.active\(\)|remaining > \w+)\) [\w{*]", "true"),
    ("guard", r"(?<![!\w])(owns_channel\(op.segments\))", "true"),
    ("guard", r"= (i < place.valid) \?", "true"),
    ("guard", r"present = (.*?) &&", "true"),
    ("guard", r"present = .*? && (.*?);", "true"),
    ("guard", r"(?:first_row|first_column) = (?:std::)?(max)\(", "min"),
    ("guard", r"(?:end_row|end_column) = (?:std::)?(min)\(", "max"),
    ("guard", r"if \((place < 0|filled == 0|!is_last|!owner)\) (?:return|continue)", "false"),
    ("guard", r"if \((owner)\) [a-z]", "true"),
    ("guard", r"= (place >= 0) \?", "true"),
    ("guard", r"if \((!to.has\(row, column\))\)", "false"),
    ("guard", r"(?:return|present =) ((?:from\.)?has\(.*?\))", "true"),
    ("guard", r"(?:return |inside_\()(row < rows) &&", "true"),
    ("guard", r"row < rows && (column < width|place_.valid > 0)", "true"),
    ("guard", r"(?:return|if) \(?(inside_?) &&", "true"),
    ("guard", r"= (i < place_.valid|pack.inside\(\)) \?", "true"),
    # A constant, a factor, an argument or a result doubles; a running sum forgets; a difference becomes a sum.
    ("arithmetic", r"()static_cast<float>\(op\.\w+\)", "2 * "),
    (
        "arithmetic",
        r"\b(fmaf|sqrtf|expf|exp2f|logf|log2f|tanhf|fast_exp2|fast_reciprocal)\(",
        r"[](float a, auto... b) { return \1(2 * a, b...); }",
    ),
    ("arithmetic", r"\.(?:first|second) = ()", "2 * "),
    ("arithmetic", r"(?:\]|\.[a-z]+|  (?:sum|total|squares|offsets|mean|variance)) (\+=) (?!Access)", "="),
    ("arithmetic", r"[a-z]\[\w\] (-) [a-z]", "+"),
    ("arithmetic", r"()\(thread_number\(\) - ", "2 * "),
    # The order of a search, and the side that a pool prefers.
    ("arithmetic", r"(?<![\w.!\]])()[\w.]+(?:\[\w+\])?\.beats\(", "!"),
    ("arithmetic", r"place\] (>) score", ">="),
    ("arithmetic", r"score (>=) floor", ">"),
    ("arithmetic", r"()sign\[i\] [*<]", "-"),
]

# Doubling these changes no result: only the order of the distances counts, and the powers are normalised.
HARMLESS = ("fmaf(difference, difference, squares)", "log2f(floored(p[i]) / peak)")


@dataclass
class Mutant:
    kind: str
    file: str
    line: int
    change: str
    text: str


def mutants_of(file: str) -> Iterator[Mutant]:
    text = (KERNELS / file).read_text()
    for kind, pattern, replacement in RULES:
        for match in re.finditer(pattern, text):
            start, end = match.span(1)
            if text.startswith(HARMLESS, start):
                continue
            new = match.expand(replacement)
            change = f"{text[start : end + 24].splitlines()[0]!r} gets {new!r}"
            yield Mutant(kind, file, text.count("\n", 0, start) + 1, change, text[:start] + new + text[end:])


class Builder:
    """Repeats the build's own commands, with a mutant's object ahead of the kernel library."""

    def __init__(self, build: Path) -> None:
        self.build = build
        listing = subprocess.check_output(["ninja", "-t", "commands", "cuda_kernels_test"], cwd=build, text=True)
        self.commands = listing.splitlines()

    def flags(self, source: str) -> list[str]:
        command = next(c for c in self.commands if "tacit_kernels_sanitized.dir" in c and c.endswith(f"/{source}"))
        words = shlex.split(command)
        compiler = next(i for i, word in enumerate(words) if word.startswith("-")) - 1  # Past any launcher.
        return [word for word in words[compiler : words.index("-MD")] if word != "-Werror"]

    def link(self, mutant: Mutant, folder: Path) -> Path:
        source, _ = TARGETS[mutant.file]
        copies = folder / "kernels" / "cuda"
        copies.mkdir(parents=True)
        for original in [*KERNELS.glob("*.cuh"), KERNELS / source]:
            (copies / original.name).write_text(mutant.text if original.name == mutant.file else original.read_text())
        unit, program = folder / "mutant.o", folder / "mutant"
        compile_command = [
            *self.flags(source),
            "-w",
            "-iquote",
            str(folder),
            "-c",
            str(copies / source),
            "-o",
            str(unit),
        ]
        subprocess.run(compile_command, cwd=self.build, check=True)
        link_command = next(shlex.split(c) for c in self.commands[-1].split("&&") if " -o " in c)
        output = link_command.index("-o")
        link_command[output : output + 2] = [str(unit), "-o", str(program)]
        subprocess.run(link_command, cwd=self.build, check=True)
        return program


def passes(builder: Builder, mutant: Mutant) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        program = builder.link(mutant, Path(folder))
        _, tag = TARGETS[mutant.file]
        try:
            return (
                subprocess.run([program, "--abort", tag], capture_output=True, check=False, timeout=120).returncode == 0
            )
        except subprocess.TimeoutExpired:
            return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=list(TARGETS), help="names in kernels/cuda (default: all)")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--kind", choices=["barrier", "wait", "guard", "arithmetic"])
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    if unknown := set(args.files) - set(TARGETS):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(TARGETS)}")
    if not (args.build / "bin" / "cuda_kernels_test").exists():
        parser.error(f"{args.build} has no bin/cuda_kernels_test: build that target first")

    builder = Builder(args.build.resolve())
    tried: Counter[str] = Counter()
    caught: Counter[str] = Counter()
    for file in args.files:
        if not passes(builder, Mutant("none", file, 0, "", (KERNELS / file).read_text())):
            sys.exit(f"The tests of {file} fail before any change.")
        mutants = [mutant for mutant in mutants_of(file) if args.kind in (None, mutant.kind)]
        with ThreadPoolExecutor(args.jobs) as pool:
            for mutant, survived in zip(mutants, pool.map(lambda each: passes(builder, each), mutants), strict=True):
                tried[mutant.kind] += 1
                caught[mutant.kind] += not survived
                print(f"{'SURVIVED' if survived else 'caught':8} {file}:{mutant.line} {mutant.change}", flush=True)
    for kind, count in tried.items():
        print(f"{kind}: {caught[kind]} of {count} caught")
    return 0 if caught == tried else 1


if __name__ == "__main__":
    sys.exit(main())
