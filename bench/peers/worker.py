"""Runs one contender on one workload, in a process of its own, and saves what it found."""

import json
import re
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

from contenders import CONTENDERS, Task


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main(job_file: Path) -> None:
    job = json.loads(job_file.read_text())
    contender = CONTENDERS[job["contender"]]
    fit = contender.load()
    start = np.load(job["start"])
    if contender.float32_only:
        start = start.astype(np.float32)
    task = Task(
        len(start), start if job["mode"] == "start" else None, job["iterations"], job["threads"]
    )

    # Thread pools, lazy imports and the GPU's context are not the fit's doing.
    warm = np.random.default_rng(0).standard_normal((256, start.shape[1])).astype(start.dtype)
    fit(warm, Task(4, warm[:4].copy(), 1, task.threads))
    before = resident_bytes("VmRSS")
    x = np.load(job["data"], mmap_mode=None if start.dtype.name == job["dtype"] else "r")
    x = np.asarray(x, start.dtype)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.

    times: list[float] = []
    peak = 0
    # Short fits are repeated, and the best counts. So is a GPU's first, which may compile kernels.
    while len(times) <= contender.gpu or (sum(times) < job["repeat_for"] and len(times) < 200):
        began = time.perf_counter()
        centroids, labels, iterations = fit(x, task)
        times.append(time.perf_counter() - began)
        peak = peak or resident_bytes("VmHWM") - before

    np.savez(job_file.with_suffix(".npz"), centroids=centroids, labels=labels)
    found = {
        "seconds": min(times),
        "runs": len(times),
        "iterations": iterations,
        "peak_bytes": peak,
        "version": version(contender.package),
    }
    job_file.with_suffix(".out").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
