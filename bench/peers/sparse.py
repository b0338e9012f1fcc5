"""Compares fits of sparse rows with scikit-learn's, and prints a Markdown table.

usage: python bench/peers/sparse.py [K...] [--dtype float32] [--threads N] [--iterations N]

The rows are TF-IDF of WordNet's glosses. Each fit has a process of its own, and the same start.
"""

import argparse
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import cluster
from sklearn.feature_extraction.text import TfidfVectorizer

import workloads
from tilemeans import KMeans
from worker import resident_bytes


@dataclass
class Outcome:
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # Beyond the rows and the start.
    iterations: int
    inertia: float
    labels: np.ndarray


def measure(library: str, x: Any, k: int, iterations: int, threads: int) -> Outcome:
    start = x[np.random.default_rng(0).choice(x.shape[0], k, replace=False)].toarray()
    options: dict[str, Any] = {"init": start, "n_init": 1, "max_iter": iterations}
    if library == "tilemeans":
        estimator: Any = KMeans(k, device="cpu", n_threads=threads, **options)
    else:
        estimator = cluster.KMeans(k, **options)
    start += 0  # Its zeros take no memory until they are written.
    before = resident_bytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    began, cpu_began = time.perf_counter(), time.process_time()
    estimator.fit(x)
    seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_began
    peak = resident_bytes("VmHWM") - before
    return Outcome(
        seconds, cpu_seconds, peak, estimator.n_iter_, estimator.inertia_, estimator.labels_
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ks", nargs="*", type=int, default=[100, 1000])
    parser.add_argument("--dtype", choices=["float64", "float32"], default="float64")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--iterations", type=int, default=20)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(arguments.threads)  # For the processes that fit.

    x = TfidfVectorizer(dtype=np.dtype(arguments.dtype).type).fit_transform(workloads.glosses())
    print(f"{x.shape[0]:,} x {x.shape[1]:,} {x.dtype}, {x.nnz:,} non-zeros\n")
    print("| k | library | seconds | CPU seconds | peak MiB | iterations | inertia | same labels |")
    print("|--:|---|--:|--:|--:|--:|--:|--:|")
    for k in arguments.ks:
        ours = None
        for library in ("tilemeans", "scikit-learn"):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                task = (library, x, k, arguments.iterations, arguments.threads)
                found = process.submit(measure, *task).result()
            ours = ours or found
            print(
                f"| {k:,} | {library} | {found.seconds:.1f} | {found.cpu_seconds:.1f} "
                f"| {found.peak_bytes >> 20:,} | {found.iterations} | {found.inertia:,.1f} "
                f"| {np.mean(found.labels == ours.labels):.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
