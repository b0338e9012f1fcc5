"""Runs tilemeans beside other k-means libraries, and writes a table and a plot.

Each gets the same rows and threads, samples nothing, and must give the final
labels. Results add up in one folder, where a new run replaces only its own rows.
"""

import argparse
import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import report
import workloads
from contenders import CONTENDERS

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent.parent / "build"
CHECKED_ROWS = 20_000
USUAL_WORKLOADS = {
    "curves": ["real-embeddings"],
    "start": ["reference", "awkward"],
    "defaults": ["reference"],
}


def judge(x: np.ndarray, centroids: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """In float64: the inertia, and on a sample the share of labels that are not the nearest."""
    centroids = centroids.astype(np.float64)

    def distances(rows: Any, to: np.ndarray) -> np.ndarray:
        return np.asarray(np.square(x[rows] - centroids[to]).sum(axis=1))

    step = max(1, 2**22 // x.shape[1])
    blocks = (slice(first, first + step) for first in range(0, len(x), step))
    inertia = sum(distances(block, labels[block]).sum() for block in blocks)

    sample = np.sort(np.random.default_rng(0).permutation(len(x))[:CHECKED_ROWS])
    middle = centroids.mean(axis=0)
    centred = centroids - middle
    halves = np.square(centred).sum(axis=1) / 2
    wrong = 0
    for rows in np.array_split(sample, min(len(sample), 1 + len(sample) * len(centroids) // 2**22)):
        nearest = (halves - (x[rows] - middle) @ centred.T).argmin(axis=1)
        wrong += int(np.sum(distances(rows, labels[rows]) > distances(rows, nearest) * (1 + 1e-12)))
    return {"inertia": float(inertia), "wrong_share": wrong / len(sample)}


def expendable() -> None:
    """If memory runs out, the kernel should end the contender and nothing else."""
    Path("/proc/self/oom_score_adj").write_text("1000")


def run(job: dict[str, Any], x: np.ndarray, time_limit: float) -> dict[str, Any]:
    environment = dict(os.environ)
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        environment[name] = str(job["threads"])
    # These would hold a peer's BLAS to an older processor's kernels.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        environment.pop(name, None)

    with tempfile.TemporaryDirectory() as folder:
        job_file = Path(folder, "job.json")
        job_file.write_text(json.dumps(job))
        try:
            ended = subprocess.run(
                [sys.executable, HERE / "worker.py", job_file],
                env=environment,
                timeout=time_limit,
                capture_output=True,
                text=True,
                preexec_fn=expendable,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return {"failure": f"over {time_limit:g} s"}
        if ended.returncode < 0:
            return {"failure": f"ended by {signal.Signals(-ended.returncode).name}"}
        if ended.returncode > 0:
            return {"failure": (ended.stderr.strip() or "failed").splitlines()[-1][:120]}
        with np.load(job_file.with_suffix(".npz")) as fitted:
            quality = judge(x, fitted["centroids"], fitted["labels"])
        return {**json.loads(job_file.with_suffix(".out").read_text()), **quality}


def hardware() -> str:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    names = [cpu[0] if cpu else platform.machine()]
    # A virtual processor's name says little, and its widest integer products set our speed.
    flags = Path("/proc/cpuinfo").read_text().split()
    widest = [f for f in ("amx_int8", "avx512_vnni", "avx_vnni", "avx512bw", "avx2") if f in flags]
    names[0] += f" ({widest[0]})" if widest else ""
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, check=False)
        names += answer.stdout.splitlines()[:1] if answer.returncode == 0 else []
    return " and ".join(names)


def ungrouped(names: list[str]) -> list[str]:
    return [name for group in names for name in workloads.GROUPS.get(group, [group])]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--workloads",
        nargs="*",
        help=f"{', '.join([*workloads.NAMED, *workloads.GROUPS])} or a shape like 150x4-k3-f64; "
        "with none, only the tables and the plots are made again. Default: reference and awkward, "
        "and for curves real-embeddings",
    )
    add("--contenders", nargs="+", choices=list(CONTENDERS), help="default: all for this machine")
    add(
        "--mode",
        nargs="+",
        choices=list(USUAL_WORKLOADS),
        default=["curves", "start"],
        help="curves: inertia against time, from nothing; start: from the given start with tol 0; "
        "defaults: with each library's own seeding and stopping",
    )
    add("--iterations", type=int, default=20, help="the most, from a given start")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--time-limit", type=float, default=600, metavar="SECONDS", help="for each process")
    add("--repeat-for", type=float, default=2, metavar="SECONDS", help="the best run counts")
    add("--data", type=Path, default=BUILD / "workloads", help="where workloads are kept")
    add("--results", type=Path, default=BUILD / "peers", help="for JSON, results.md and plots")
    arguments = parser.parse_args()

    try:
        for name in ungrouped(arguments.workloads or []):
            workloads.recipe(name)
    except ValueError as error:
        parser.error(str(error))
    if arguments.contenders is None:
        gpu = shutil.which("nvidia-smi") is not None
        arguments.contenders = [name for name, c in CONTENDERS.items() if gpu or not c.gpu]
    return arguments


def compare(mode: str, workload: str, arguments: argparse.Namespace) -> None:
    try:
        data, start = workloads.files(workload, arguments.data)
    except FileNotFoundError as error:
        print(f"skipping {workload}: {error}", file=sys.stderr)
        return
    x = np.load(data, mmap_mode="r")
    shape = f"{x.shape[0]:,} x {x.shape[1]:,} {x.dtype}, k = {workloads.recipe(workload)[1]:,}"
    setting = {"mode": mode, "threads": arguments.threads, "hardware": hardware()}
    for contender in arguments.contenders:
        passes = CONTENDERS[contender].passes
        if bool(passes) != (mode == "curves"):
            continue
        for iterations in passes or [arguments.iterations]:
            job = {
                **setting,
                "contender": contender,
                "data": str(data),
                "start": str(start),
                "dtype": x.dtype.name,
                "iterations": iterations,
                "repeat_for": arguments.repeat_for,
            }
            row = {
                **setting,
                "workload": workload,
                "shape": shape,
                "values": x.size,
                "contender": contender,
                "max_iterations": None if mode == "defaults" else iterations,
                **run(job, x, arguments.time_limit),
            }
            name = f"{contender}.{iterations}" if passes else contender
            print(workload, name, row.get("failure") or f"{row['seconds']:.4g} s", flush=True)
            file = arguments.results / f"{mode}.{arguments.threads}.{workload}.{name}.json"
            file.write_text(json.dumps(row, indent=1) + "\n")


def main() -> None:
    arguments = parse_arguments()
    arguments.results.mkdir(parents=True, exist_ok=True)
    for mode in arguments.mode:
        asked = USUAL_WORKLOADS[mode] if arguments.workloads is None else arguments.workloads
        for workload in ungrouped(asked):
            compare(mode, workload, arguments)
    print(report.write(arguments.results))


if __name__ == "__main__":
    main()
