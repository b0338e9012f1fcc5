"""Clusters files that are larger than the host budget, and compares with the same fit in memory.

    python bench/io_streaming.py [--mebibytes 2048] [--budget 128MiB] [-k 1024] [--max-iter 20]

Each file has 64 columns and about the size given; the Parquet file is a single row group. The
exit status is 1 if a streamed fit's model, labels or inertia differ from those in memory.
"""

import argparse
import filecmp
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

FEATURES = 64
BYTES_PER_VALUE = {"npy": 4, "parquet": 4, "csv": 10}


def write_file(path: Path, rows: int) -> None:
    # Imported here, in a process of its own: a child's peak resident size starts at its parent's.
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    random = np.random.default_rng(0)
    centres = 2 * random.standard_normal((FEATURES, 300), np.float32)
    members = random.integers(0, centres.shape[1], rows)
    columns = [centre[members] + random.standard_normal(rows, np.float32) for centre in centres]
    if path.suffix == ".npy":
        np.save(path, np.stack(columns, axis=1))
        return
    table = pa.table({f"c{i}": column for i, column in enumerate(columns)})
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    else:
        pyarrow.parquet.write_table(table, path, row_group_size=rows)


@dataclass
class Run:
    seconds: float
    resident_mebibytes: float
    inertia: float
    outputs: list[Path]


def fit(command: list[str], stem: Path) -> Run:
    labels, model = stem.with_suffix(".npy"), stem.with_suffix(".safetensors")
    start = time.perf_counter()
    with subprocess.Popen(
        [*command, "--labels", labels, "--model", model], stdout=subprocess.PIPE
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed: {output.decode()}")
    seconds = time.perf_counter() - start
    return Run(seconds, usage.ru_maxrss / 1024, json.loads(output)["inertia"], [labels, model])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cli", default="build/release/bin/kmeans-cli")
    parser.add_argument("--mebibytes", type=int, default=2048, help="the size of each file")
    parser.add_argument("--budget", default="128MiB")
    parser.add_argument("-k", default="1024")
    parser.add_argument("--max-iter", default="20")
    parser.add_argument("--init", default="auto")
    parser.add_argument("--formats", nargs="+", choices=BYTES_PER_VALUE, default=BYTES_PER_VALUE)
    parser.add_argument("--folder", type=Path, default="/var/tmp", help="for files and spills")
    args = parser.parse_args()

    print("| format | MiB | in memory, s | streamed, s | ratio | resident, MiB | same bytes |")
    print("|---|--:|--:|--:|--:|--:|---|")
    all_same = True
    for extension in args.formats:
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            path = Path(folder, f"data.{extension}")
            rows = (args.mebibytes << 20) // (FEATURES * BYTES_PER_VALUE[extension])
            writer = multiprocessing.Process(target=write_file, args=(path, rows))
            writer.start()
            writer.join()
            command = [args.cli, "fit", str(path), "-k", args.k, "--max-iter", args.max_iter]
            command += ["--init", args.init, "--device", "cpu", "--spill-dir", folder]
            command += ["--json", "--quiet"]
            ample = fit(command, Path(folder, "ample"))
            tight = fit([*command, "--host-memory", args.budget], Path(folder, "tight"))
            same = ample.inertia == tight.inertia and all(
                filecmp.cmp(a, b, shallow=False)
                for a, b in zip(ample.outputs, tight.outputs, strict=True)
            )
            all_same &= same
            print(
                f"| .{extension} | {path.stat().st_size >> 20} | {ample.seconds:.1f} "
                f"| {tight.seconds:.1f} | {tight.seconds / ample.seconds:.2f} "
                f"| {tight.resident_mebibytes:.0f} | {'yes' if same else 'NO'} |",
                flush=True,
            )
    sys.exit(0 if all_same else 1)


if __name__ == "__main__":
    main()
