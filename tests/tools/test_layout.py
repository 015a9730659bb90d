"""The layout of the source. The build keeps each top folder from those after it; this also looks inside them."""

import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = re.findall(
    r"\w+", "kernels engine models objectives dist io data run weights evaluate curate train methods commands"
)
FOLDERS += ["api", "python", "tools", "tests", "benchmarks"]
SOURCES = [
    file.relative_to(ROOT)
    for top in FOLDERS
    for file in (ROOT / top).rglob("*")
    if file.suffix in (".h", ".cpp", ".cu", ".cuh")
]


def test_no_folders_include_each_other_at_any_depth():
    includes = {}
    for file in SOURCES:
        names = re.findall(r'^#include "(\w+/.*)"', (ROOT / file).read_text(), re.MULTILINE)
        includes.setdefault(file.parent, set()).update({Path(name).parent for name in names} - {file.parent})
    order = list(graphlib.TopologicalSorter(includes).static_order())  # It raises CycleError, which names the folders.
    assert order.index(Path("kernels")) < order.index(Path("train")) < order.index(Path("methods/simclr"))


def test_only_its_own_folder_compares_a_name_with_a_methods():
    methods = re.findall(r"X\((\w+)\)", (ROOT / "methods/registry.cpp").read_text())
    assert "moco" in methods
    compared = re.compile(rf'[=!]= "({"|".join(methods)})"|"({"|".join(methods)})" [=!]=')
    found = [
        f"{file}: {match[0]}"
        for file in SOURCES
        for match in compared.finditer((ROOT / file).read_text())
        if file.parent != Path("methods", match[1] or match[2]) and file.parts[0] != "tests"
    ]
    assert not found
