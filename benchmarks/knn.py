#!/usr/bin/env python3
"""Times `tacit knn` on made-up features, from its start to its score, beside PyTorch and the CPU's measured peak."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

CLASSES, K, TEMPERATURE = 100, 200, 0.1


def write_features(path: Path, rows: int, centres: np.ndarray, seed: int) -> None:
    """Rows lie round their class's centre, and come class by class, as those of a folder do."""
    labels = np.arange(rows) * CLASSES // rows
    noise = np.random.default_rng(seed).standard_normal((rows, centres.shape[1]), np.float32)
    np.save(path, centres[labels] + noise)
    path.with_suffix(".csv").write_text("label\n" + "".join(f"{label}\n" for label in labels))


def vote_in_pytorch(bank_file: Path, query_file: Path) -> float:
    bank, queries = (F.normalize(torch.from_numpy(np.load(path))) for path in (bank_file, query_file))
    known, wanted = (torch.arange(len(rows)) * CLASSES // len(rows) for rows in (bank, queries))
    guesses = []
    for block in torch.split(queries, 500):
        cosines, rows = (block @ bank.T).topk(K)
        votes = torch.zeros(len(block), CLASSES).scatter_add(1, known[rows], (cosines / TEMPERATURE).exp())
        guesses.append(votes.argmax(1))
    return 100 * float((torch.cat(guesses) == wanted).float().mean())


def output_of(*command: object) -> Any:
    return json.loads(subprocess.run([str(word) for word in command], capture_output=True, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--bank", type=int, default=200_000)
    parser.add_argument("--width", type=int, default=512)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tacit", type=Path, default=Path(__file__).resolve().parents[1] / "build/bin/tacit")
    args = parser.parse_args()

    flops = 2 * args.queries * args.bank * args.width
    centres = 0.2 * np.random.default_rng(0).standard_normal((CLASSES, args.width), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        bank, queries = Path(folder, "bank.npy"), Path(folder, "queries.npy")
        write_features(bank, args.bank, centres, 1)
        write_features(queries, args.queries, centres, 2)
        for _ in range(args.rounds):
            measured = output_of(
                args.tacit.with_name("cpu_benchmark"), "--benchmark_filter=info_nce", "--benchmark_format=json"
            )
            peak = 1e9 * float(measured["context"]["peak fp32 GFLOP/s"])
            start = time.perf_counter()
            ours = output_of(args.tacit, "knn", "--data", bank, "--val", queries, "--device", "cpu", "--json")
            middle = time.perf_counter()
            theirs = vote_in_pytorch(bank, queries)
            seconds, peer_seconds = middle - start, time.perf_counter() - middle
            print(
                f"tacit {seconds:.1f} s, {flops / seconds / peak:.0%} of {peak / 1e9:.0f} GFLOP/s, "
                f"top-1 {ours['knn_top1']}; PyTorch {peer_seconds:.1f} s, top-1 {theirs:.2f}; "
                f"ratio {peer_seconds / seconds:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
