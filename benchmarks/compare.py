#!/usr/bin/env python3
"""Measures what docs/performance.md reports, with tacit and tuned PyTorch in turn, and prints it as Markdown.

Run it with a Python that has torch, torchvision and timm, on an idle machine:

    benchmarks/compare.py
    benchmarks/compare.py speed --workloads moco-r18-32 --precisions fp32 --compile
    benchmarks/compare.py loader cifar --photos photos --cifar cifar-10-batches-bin
"""

import argparse
import importlib.util
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
VIT_WORKLOADS = ["embed-vits14", "finetune-vits14", "dino-vits16", "distill-r18"]
WORKLOADS = ["moco-r18-32", "paws-wrn-32", "moco-r50-224", "infonce", *VIT_WORKLOADS]
RUNTIMES = {"torch": "PyTorch", "onnx": "ONNX Runtime", "openvino": "OpenVINO"}
CIFAR_RECORD_BYTES = 1 + 3 * 32 * 32

Command = list[str | int | Path]
Figures = dict[str, Any]
Sides = dict[tuple[str, str], Figures]  # By the runtime and the precision.
Rows = Iterator[list[str]]  # The first holds the headings.


def run(command: Command) -> Figures:
    """The JSON that a command prints last, with `wall_s` and `peak_mib`. Training adds `ready_s` and `first_step_s`."""
    words, messages, start = [str(word) for word in command], "", time.perf_counter()
    measured: Figures = {}
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen(words, stdout=output, stderr=subprocess.PIPE, text=True) as process,
    ):
        for line in process.stderr or ():
            messages += line
            if line.startswith("run     "):
                measured["ready_s"] = time.perf_counter() - start
            elif "  step 1/" in line:
                measured["first_step_s"] = time.perf_counter() - start
        _, status, usage = os.wait4(process.pid, 0)
        measured |= {"wall_s": time.perf_counter() - start, "peak_mib": usage.ru_maxrss / 1024}
        if status != 0:
            sys.exit(f"{messages}This failed: {' '.join(words)}")
        output.seek(0)
        text = "\n" + output.read()
    printed: Figures = json.loads(text[text.rindex("\n{") :])
    return printed | measured


def fastest_in_turn(commands: list[Command], rounds: int) -> list[Figures]:
    turns = [[run(command) for command in commands] for _ in range(rounds)]
    return [max(runs, key=lambda figures: figures["images_per_s"]) for runs in zip(*turns, strict=True)]


def ours(args: argparse.Namespace, workload: str, precision: str, steps: int) -> Command:
    return [args.tacit, "bench", workload, "--device", args.device, "--precision", precision, "--steps", steps]


def theirs(args: argparse.Namespace, workload: str, precision: str, steps: int) -> Command:
    script = HERE / "peer" / ("torch_vit.py" if workload in VIT_WORKLOADS else "torch_speed.py")
    return [sys.executable, script, workload, "--device", args.device, "--precision", precision, "--steps", steps]


def peer_precisions(args: argparse.Namespace, precision: str) -> list[str]:
    """What one of tacit's precisions is held against. Without instructions for BF16, the peer is fastest in FP32."""
    if precision in ("fp32", "bf16"):
        return [precision]
    has_bf16 = args.device == "cuda" or "bf16" in Path("/proc/cpuinfo").read_text()
    return ["fp32", "bf16"] if has_bf16 else ["fp32"]


def peers_of(args: argparse.Namespace, workload: str, precision: str, steps: int) -> dict[str, Command]:
    """Each way that a user has to run the workload at a precision, by name."""
    eager = theirs(args, workload, precision, steps)
    runtimes = args.runtimes if workload == "embed-vits14" else ["torch"]
    ways = {RUNTIMES[name]: eager if name == "torch" else [*eager, "--runtime", name] for name in runtimes}
    if args.compile or workload == "infonce":  # Quick to compile, and on a CPU the only one that gains by that.
        ways["`torch.compile`"] = [*eager, "--compile", "reduce-overhead" if args.device == "cuda" else "default"]
    return ways


def precisions_of(args: argparse.Namespace, workload: str) -> list[str]:
    in_8_bits = workload == "embed-vits14" and args.device == "cpu" and "auto" in args.precisions
    return [*args.precisions, "int8"] if in_8_bits else list(args.precisions)


def timed(args: argparse.Namespace, workload: str) -> Sides:
    """Times every side of a workload in turn, once for all the parts that want it."""
    if workload not in args.timed:
        steps = args.steps * (16 if workload == "infonce" else 1)
        precisions = precisions_of(args, workload)
        sides = {("tacit", precision): ours(args, workload, precision, steps) for precision in precisions}
        for other in sorted({other for precision in precisions for other in peer_precisions(args, precision)}):
            sides |= {(name, other): command for name, command in peers_of(args, workload, other, steps).items()}
        args.timed[workload] = dict(zip(sides, fastest_in_turn(list(sides.values()), args.rounds), strict=True))
    sides_timed: Sides = args.timed[workload]
    return sides_timed


def fp32_peak(args: argparse.Namespace) -> float | None:
    """What cpu_benchmark measures in registers, in FLOP/s. None if that is not built, or not the device."""
    program = args.tacit.with_name("cpu_benchmark")
    if args.device != "cpu" or not program.exists():
        return None
    context = run([program, "--benchmark_filter=info_nce", "--benchmark_format=json"])["context"]
    return 1e9 * float(context["peak fp32 GFLOP/s"])


def flops_per_image(args: argparse.Namespace, workload: str, batch: int) -> float:
    if workload == "infonce":
        return 4 * 65536 * 128
    return float(run([args.tacit, "plan", workload, "--batch", batch])["flops"] / batch)


def speed(args: argparse.Namespace) -> Rows:
    """Speed"""
    yield ["Workload", "Batch", "Precision", "tacit, images/s", "Peer", "Fastest peer", "Ratio", "Share of FP32 peak"]
    peak = fp32_peak(args)
    for workload in args.workloads:
        sides = timed(args, workload)
        for precision in precisions_of(args, workload):
            rivals = [side for side in sides if side[0] != "tacit" and side[1] in peer_precisions(args, precision)]
            best = max(rivals, key=lambda side: sides[side]["images_per_s"])
            own = sides["tacit", precision]
            rate, other = own["images_per_s"], sides[best]["images_per_s"]
            share = f"{rate * flops_per_image(args, workload, own['batch']) / peak:.0%}" if peak else "not measured"
            rates = [f"{rate:,.1f}", f"{other:,.1f}", f"{best[0]}, {best[1].upper()}", f"{rate / other:.2f}"]
            yield [f"`{workload}`", str(own["batch"]), f"`{precision}`", *rates, share]


def runtimes(args: argparse.Namespace) -> Rows:
    """`embed-vits14` in each runtime"""
    yield ["Runtime", "Precision", "Images/s"]
    for (name, precision), figures in timed(args, "embed-vits14").items():
        yield [name, f"`{precision}`", f"{figures['images_per_s']:,.1f}"]


def memory(args: argparse.Namespace) -> Rows:
    """Peak memory, in MiB"""
    columns = [text for precision in args.precisions for text in (f"tacit, `{precision}`", "Ratio")]
    yield ["Workload", "PyTorch in FP32 with `--stock-malloc`", *columns]
    key = "peak_rss_mib" if args.device == "cpu" else "peak_gpu_mib"
    for workload in ("moco-r50-224", "finetune-vits14", "dino-vits16"):
        other = run([*theirs(args, workload, "fp32", 1), "--stock-malloc"])[key]
        own = [run(ours(args, workload, precision, 1))[key] for precision in args.precisions]
        yield [f"`{workload}`", f"{other:,}", *(text for mib in own for text in (f"{mib:,}", f"{mib / other:.2f}"))]


def write_noise_as_cifar(folder: Path, images: int) -> Path:
    """Five files of random pictures, in multiples of 5,000."""
    noise = random.Random(0)
    thousand = b"".join(bytes([i % 10]) + noise.randbytes(CIFAR_RECORD_BYTES - 1) for i in range(1000))
    folder.mkdir()
    for number in range(1, 6):
        with open(folder / f"data_batch_{number}.bin", "wb") as file:
            file.writelines([thousand] * (images // 5000))
            os.fsync(file.fileno())  # Or the disk is still busy while we time.
    return folder


def train_resnet18(args: argparse.Namespace, data: Path, steps: int, batch: int, queue: int = 4096) -> Figures:
    """`moco-r18-32` as a training command."""
    with tempfile.TemporaryDirectory() as folder:
        workload: Command = ["--v2", "--arch", "resnet18", "--image-size", 32, "--bn-groups", 1]
        sizes: Command = ["--batch", batch, "--queue", queue, "--max-steps", steps]
        how: Command = ["--device", args.device, "--precision", args.precisions[-1], "--no-score", "--json"]
        return run([args.tacit, "moco", *workload, *sizes, *how, "--data", data, "--logdir", folder])


def launch(args: argparse.Namespace) -> Rows:
    """Launch of `moco-r18-32` on 50,000 images, as the median of three"""
    yield [args.precisions[-1].upper(), "Data and weights ready at, s", "First step ends at, s"]
    with tempfile.TemporaryDirectory() as folder:
        data = write_noise_as_cifar(Path(folder, "data"), 50_000)
        for batch in (16, 128):
            runs = [train_resnet18(args, data, 1, batch) for _ in range(3)]
            seconds = [statistics.median(ran[key] for ran in runs) for key in ("ready_s", "first_step_s")]
            yield [f"Batch {batch}", *(f"{each:.2f}" for each in seconds)]


def ranks(args: argparse.Namespace) -> Rows:
    """Ranks against threads on `moco-r18-32`"""
    yield ["Precision", "Two ranks of one thread, images/s", "One rank of two threads", "Ratio"]
    for precision in args.precisions:
        bench: Command = [args.tacit, "bench", "moco-r18-32", "--device", "cpu", "--precision", precision]
        splits: list[Command] = [["--ranks", 2, "--threads", 1], ["--threads", 2]]
        runs = fastest_in_turn([[*bench, "--steps", args.steps, *split] for split in splits], args.rounds)
        two, one = (figures["images_per_s"] for figures in runs)
        yield [precision.upper(), f"{two:,.1f}", f"{one:,.1f}", f"{two / one:.2f}"]


def growth(args: argparse.Namespace) -> Rows:
    """Growth of `moco-r18-32`"""
    yield [args.precisions[-1].upper(), "Step, s", "Images/s", "First step ends at, s", "Peak memory, MiB"]
    with tempfile.TemporaryDirectory() as folder:
        for name, batch, queue, images in (
            ("Batch 128, queue 4,096, 50,000 images", 128, 4096, 50_000),
            ("Ten times the batch", 1280, 4096, 50_000),
            ("Ten times the queue", 128, 40960, 50_000),
            ("Ten times the images", 128, 4096, 500_000),
        ):
            data = Path(folder, str(images))
            if not data.exists():
                write_noise_as_cifar(data, images)
            ran = train_resnet18(args, data, 1 + max(1, args.steps * 128 // batch), batch, queue)
            rate = ran["images_per_s"]
            yield [name, f"{batch / rate:.2f}", f"{rate:,.1f}", f"{ran['first_step_s']:.2f}", f"{ran['peak_mib']:,.0f}"]


def loader(args: argparse.Namespace) -> Rows:
    """The loader"""
    yield ["Workload", "tacit, images/s", "PyTorch", "Ratio"]
    on_cpu: Command = ["--data", args.photos, "--device", "cpu"]
    sides = [[*side(args, "loader-224", "fp32", args.steps), *on_cpu] for side in (ours, theirs)]
    own, other = (figures["images_per_s"] for figures in fastest_in_turn(sides, args.rounds))
    yield ["`loader-224`", f"{own:,.0f}", f"{other:,.0f}", f"{own / other:.2f}"]


def cifar(args: argparse.Namespace) -> Rows:
    """Ten epochs on CIFAR-10, from the files to the score"""
    precision = args.precisions[-1]
    yield [precision.upper(), "Seconds", "kNN, %"]
    flags: Command = ["--width", "0.25", "--epochs", 10, "--precision"]
    with tempfile.TemporaryDirectory() as folder:
        recipe: Command = ["--recipe", "cifar10", "--device", "cpu", "--data", args.cifar, "--logdir", folder]
        own = run([args.tacit, "moco", *recipe, *flags, precision, "--json"])
    yield ["tacit", f"{own['wall_s']:.0f}", f"{own['knn_top1']:.1f}"]
    other = run([sys.executable, HERE / "peer/torch_moco.py", args.cifar, *flags, peer_precisions(args, precision)[-1]])
    yield ["PyTorch", f"{other['total_s']}", f"{other['knn_top1']:.1f}"]
    yield ["Ratio", f"{own['wall_s'] / other['total_s']:.2f}", ""]


PARTS: dict[str, Callable[[argparse.Namespace], Rows]] = {
    part.__name__: part for part in (speed, runtimes, memory, launch, ranks, growth, loader, cifar)
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; default: all that have their data")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS, help="for speed")
    parser.add_argument(
        "--precisions",
        nargs="+",
        choices=["fp32", "bf16", "auto"],
        default=["fp32", "auto"],
        help="auto is held against the peer's fastest, and adds int8; launch, growth and cifar take the last",
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="ranks, loader and cifar use the CPU")
    parser.add_argument("--runtimes", nargs="+", choices=RUNTIMES, help="for embed-vits14; default: those installed")
    parser.add_argument("--compile", action="store_true", help="also time the networks under torch.compile")
    parser.add_argument("--rounds", type=int, default=1, help="turns for each side, of which the best counts")
    parser.add_argument("--steps", type=int, default=3, help="timings to take the median of")
    parser.add_argument("--photos", type=Path, help="class folders of JPEG files, for loader")
    parser.add_argument("--cifar", type=Path, help="CIFAR-10's binary batches, for cifar")
    parser.add_argument("--tacit", type=Path, default=HERE.parent / "build/bin/tacit")
    args = parser.parse_args()
    args.timed = {}

    data = {"loader": ("--photos", args.photos), "cifar": ("--cifar", args.cifar)}
    args.parts = args.parts or [part for part in PARTS if part not in data or data[part][1]]
    for part in args.parts:
        if part not in PARTS:
            parser.error(f"{part} is none of the parts {', '.join(PARTS)}")
        if part in data and not (data[part][1] and data[part][1].is_dir()):
            parser.error(f"{part} needs a folder as {data[part][0]}")
    if not args.runtimes:
        others = {"onnx": "onnxruntime", "openvino": "openvino"} if args.device == "cpu" else {}
        installed = [
            name for name, package in others.items() if all(map(importlib.util.find_spec, (package, "onnxscript")))
        ]
        args.runtimes = ["torch", *installed]
    if min(args.rounds, args.steps) < 1:
        parser.error("--rounds and --steps must be at least 1")
    if not args.tacit.is_file():
        parser.error(f"{args.tacit} is missing: run tools/build --tests, or give --tacit")
    args.tacit = args.tacit.resolve()
    return args


def main() -> None:
    args = parse_arguments()
    for part in (PARTS[name] for name in args.parts):
        rows = part(args)
        headings = next(rows)
        print(f"## {part.__doc__}\n\n| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}", flush=True)
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)
        print(flush=True)


if __name__ == "__main__":
    main()
