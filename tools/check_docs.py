#!/usr/bin/env python3
"""Runs the commands and the Python that the manual shows, each page in a folder of its own.

    tools/check_docs.py [PAGE ...]

It needs `tools/build --tests`, and that build's Python. What a command reads is made up as it is needed, and flags
that shrink the work are added where the page gives none. A line that it cannot run must be listed in NOT_RUN.
"""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("TACIT_BUILD", ROOT / "build")).resolve()
PROGRAM = str(BUILD / "bin/tacit")
ENVIRONMENT = os.environ | {
    "PYTHONPATH": str(BUILD / "python"),
    "OMP_WAIT_POLICY": "passive",
    "HF_HUB_OFFLINE": "1",
    "TACIT_STORE_MIB": "0",
}

# How a line starts. Those that name a file of the repository are checked to exist.
NOT_RUN = (
    *("tools/", "benchmarks/", "tests/", "examples/jobs/", "build/bin/"),  # Checks and benchmarks.
    *("PYTHONPATH=", "TACIT_MODULE_PATH="),  # The same, after a variable.
    *("cmake ", "ctest ", "pip ", "tar ", "micromamba ", "conda "),  # tools/check-packages and tools/check-conda.
    *("export ", "source ", "hf ", "sbatch ", "tensorboard "),  # Other people's programs.
)
# In place of the page's own values too.
SMALL = {"--max-steps": "2", "--threads": "1", "--minutes": "0.02", "--labels-per-class": "4", "--devices": "cpu"}
SMALL_MODEL = {"--arch": "resnet18", "--width": "0.0625", "--image-size": "16"}
SMALL_BY_COMMAND = {
    **{method: {"--batch": "16"} for method in ("moco", "byol", "mocov3", "dino", "distill", "paws")},
    "simclr": {"--batch": "16", "--view-sizes": "8,16"},
    "dense": {"--widths": "8,8", "--image-size": "24x16"},
    "synth": {"--count": "4", "--image-size": "24x16"},
    "eval": {"--wait": "0"},
}


def images(folder: Path, classes: int = 3, each: int = 12) -> None:
    random = np.random.default_rng(0)
    for label in range(classes):
        name = f"name_{label}"
        (folder / name).mkdir(parents=True)
        for i in range(1, each + 1):
            pixels = random.integers(0, 128, (40, 48, 3), np.uint8) + random.integers(0, 40, 3, np.uint8) * label
            Image.fromarray(pixels).save(folder / name / f"{name}_{i:04}.jpg")


def scenes(folder: Path) -> None:
    random = np.random.default_rng(0)
    for i in range(36):
        (folder / f"name_{i % 3}").mkdir(parents=True, exist_ok=True)
        first, *others = map(Image.fromarray, random.integers(0, 4096, (13, 32, 32), np.uint16))
        first.save(folder / f"name_{i % 3}/{i}.tif", save_all=True, append_images=others)


def image(file: Path) -> None:
    Image.effect_noise((48, 40), 50).save(file)


def listed(file: Path) -> None:
    images(file.with_suffix(""))
    rows = (
        f"{path.relative_to(file.parent)} {path.parent.name}\n" for path in sorted(file.with_suffix("").glob("*/*"))
    )
    file.write_text("".join(rows))


def table(file: Path) -> None:
    images(file.with_suffix(""))
    paths = sorted(file.with_suffix("").glob("*/*"))
    rows = (f"{path.stem},{path.parent.name},{row % 4}\n" for row, path in enumerate(paths))
    file.write_text("id,dx,fold\n" + "".join(rows))


def cifar(folder: Path) -> None:
    folder.mkdir(parents=True)
    rows = np.random.default_rng(0).integers(0, 256, (100, 3073), np.uint8)
    rows[:, 0] = np.arange(100) % 10
    for name in [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]:
        rows.tofile(folder / f"{name}.bin")


def by(line: str) -> Callable[[Path], object]:
    return lambda path: run_line(line.format(path.name), path.parents[line.count("runs/{}")])


def weights(file: Path) -> None:
    run_line("tacit moco --v2 --data photos/ --logdir runs/pretrained", file.parent)
    run_line(f"tacit export --load runs/pretrained --format torchvision --out {file.stem}.safetensors", file.parent)
    if file.suffix == ".pth":
        code = f"torch.save(safetensors.torch.load_file('{file.stem}.safetensors'), '{file.name}')"
        run([sys.executable, "-c", "import safetensors.torch, torch; " + code], file.parent)
    elif not file.suffix:
        file.mkdir()
        file.with_suffix(".safetensors").rename(file / "model.safetensors")


def named_weights(name: Path) -> None:
    """An existing path wins over a name on the hub, so a small model stands in and nothing is downloaded."""
    folder = name.parents[1 if name.parent.name.startswith("hf:") else 0]
    if "dinov2" in name.name:
        name.mkdir(parents=True)
        model = "--arch vit_tiny_patch14 --arch-options depth=2 --image-size 28"
        run_line(f"tacit finetune {model} --data photos/ --logdir runs/{name.name}", folder)
        run_line(f"tacit export --load runs/{name.name} --out {name}/model.safetensors", folder)
    else:
        provide(["resnet50"], folder)
        shutil.copytree(folder / "resnet50", name)


def suncet_example(file: Path) -> None:
    if not (file.parents[2] / "datasets").exists():
        cifar(file.parents[2] / "datasets/cifar10/cifar-10-batches-bin")
    file.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / "examples/paws" / file.name, file)


# What the pages' commands read, by a pattern for its name.
INPUTS: dict[str, Callable[[Path], object]] = {
    r"(new-)?photos|imagenet|sorted|examples|faces|unseen|lfw|new|moved|sets/\w+": images,
    r"fashion-mnist|omniglot/\w+": lambda folder: images(folder, classes=11),
    r"scenes": scenes,
    r"\w+\.(jpg|png)": image,
    r"(train|gallery|query)\.txt": listed,
    r"(train|metadata)\.csv": table,
    r"pairs\.txt": lambda file: file.write_text("2 1\n" + "name_0 1 2\nname_0 1 name_1 2\n" * 2),
    r"cifar-10-batches-bin": cifar,
    r"examples/paws/\w+\.yaml": suncet_example,
    r"resnet50(\.\w+)?": weights,
    r"hf:[\w.-]+/[\w.@-]+|dinov2-[a-z-]+": named_weights,
    r"runs/(v2|mine)": by("tacit moco --v2 --data photos/ --steps 2 --logdir runs/{}"),
    r"pairs/\w+": lambda folder: run_line(f"tacit synth --out pairs/{folder.name}", folder.parents[1]),
    r"makehuman": lambda folder: shutil.copytree(ROOT / "tests/data/stick-figure", folder),
    r"runs/paws": by("tacit paws --data photos/ --labeled sorted/ --logdir runs/{}"),
}


def provide(words: list[str], folder: Path) -> None:
    # A reader sorts what `select` copies.
    outputs = ("--logdir",) if "select" in words else ("--logdir", "--out", "--kept")
    for before, word in zip(["", *words], words, strict=False):
        name = word.split("=")[-1].rstrip("/")
        for pattern, make in INPUTS.items():
            if re.fullmatch(pattern, name) and before not in outputs and not (folder / name).exists():
                make(folder / name)


@functools.cache
def flags_of(command: str) -> set[str]:
    return set(re.findall(r"^ +(--[\w-]+)", subprocess.check_output([PROGRAM, command, "--help"], text=True), re.M))


def shrunk(words: list[str]) -> list[str]:
    """The arguments of one `tacit` command."""
    command, words = words[0], list(words)
    if command.startswith("-"):
        return words
    brings_a_model = {"--load", "--init", "snn_fine_tune"} & set(words)
    small = SMALL | SMALL_BY_COMMAND.get(command, {})
    if "--arch" in flags_of(command) and not brings_a_model and not any(word.endswith(".npy") for word in words):
        small |= {flag: value for flag, value in SMALL_MODEL.items() if flag == "--width" or flag not in words}
    if command == "train":
        del small["--max-steps"]  # It would ask for one training, in place of the ladder.
    only_if_given = {"--devices", *["--labels-per-class"] * ("--fname" not in words)}
    for word, refused in (("--fast", "--max-steps"), ("snn_fine_tune", "--batch"), ("--fname", "--arch")):
        if word in words:
            small.pop(refused, None)
    for flag, value in small.items():
        if flag in words:
            words[words.index(flag) + 1] = value
        elif flag in flags_of(command) - only_if_given:
            words += [flag, value]
    return words


def run(command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=600)
    if done.returncode != 0:
        raise RuntimeError(f"{shlex.join(command)}\n{done.stderr}")


def run_line(line: str, folder: Path) -> None:
    words = shlex.split(line, comments=True)
    if "train" in words and "--init" not in words:
        words += ["--init", "dinov2-small"]  # The default, by the name for which there is a stand-in.
    if {"audit", "select"} & set(words) and "--load" not in words and not any(word.endswith(".npy") for word in words):
        words += ["--load", "dinov2-small"]
    provide(words, folder)
    at = words.index("tacit")
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", *words[1:at]] if at > 0 else []
    if launcher:
        launcher[launcher.index("-n") + 1] = "2"
    run([*launcher, PROGRAM, *shrunk(words[at + 1 :])], folder)


def run_python(code: str, folder: Path) -> None:
    written = re.findall(r'logdir="(.*?)"', code)
    provide([text for text in re.findall(r'"(.*?)"', code) if text not in written], folder)
    small = "dict(arch='resnet18', width=0.0625, image_size=16, max_steps=2, threads=1)"
    shrink = f"import tacit; train = tacit.train; tacit.train = lambda *a, **k: train(*a, **k | {small})\n"
    run([sys.executable, "-c", shrink + code], folder)


def examples_in(page: Path) -> Iterator[tuple[Callable[[str, Path], None] | None, str]]:
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)
    for line in (line for kind, text in blocks if kind == "sh" for line in text.replace("\\\n", "").splitlines()):
        yield (run_line if re.match(r"(mpirun .*)?tacit ", line) else None), line
    # A page's Python is one program. Without imports it is a fragment.
    if (code := "".join(text for kind, text in blocks if kind == "python")).startswith("import "):
        yield run_python, code


def check_not_run(line: str) -> None:
    if not line.startswith(NOT_RUN):
        raise RuntimeError(f"{line}\nis neither tacit's nor in NOT_RUN")
    for name in re.findall(r"(?:^| )((?:tools|benchmarks|tests|examples)/[\w./-]+)", line):
        if not (ROOT / name).exists():
            raise RuntimeError(f"{line}\nnames {name}, which does not exist")


def check(page: Path) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for runner, text in examples_in(page):
            try:
                runner(text, Path(folder)) if runner else check_not_run(text)
                outcomes["ran" if runner else "left"] += 1
            except RuntimeError as error:
                outcomes["failed"] += 1
                print(f"{page.name}: {error}", file=sys.stderr)
    return outcomes


def main() -> int:
    pages = [Path(name) for name in sys.argv[1:]] or [
        ROOT / "README.md",
        ROOT / "CONTRIBUTING.md",
        *sorted((ROOT / "docs").glob("*.md")),
    ]
    with ThreadPoolExecutor(min(4, len(os.sched_getaffinity(0)))) as pool:
        total: Counter[str] = sum(pool.map(check, pages), Counter())
    print(f"check_docs: {total['ran']} ran, {total['failed']} failed, {total['left']} are not for this script")
    return 1 if total["failed"] or not total else 0


if __name__ == "__main__":
    sys.exit(main())
