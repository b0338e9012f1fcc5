"""Times reading CSV and Parquet against pyarrow, side by side.

    python bench/io_load.py [--cli build/release/bin/kmeans-cli] [--scale 1] [--repeats 5]

Ours is the `seconds.read` of `kmeans-cli fit`, which ends with a checked row-major matrix.
pyarrow is timed twice: until it has a table of columns, and until that is such a matrix too.
Each reading is a fresh process with the file in the page cache; the best of the repeats counts.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset  # Or else read_table would import it on the clock.
import pyarrow.parquet


def write_files(folder: Path, scale: float) -> Iterator[Path]:
    """Yields one file at a time, written with pyarrow's defaults."""
    random = np.random.default_rng(0)

    def rows(count: int) -> int:
        return max(100, int(count * scale))

    def table(columns: np.ndarray) -> pa.Table:
        return pa.table({f"c{i}": column for i, column in enumerate(columns)})

    def embeddings() -> pa.Table:
        values = random.standard_normal(rows(400_000) * 256, np.float32)
        return pa.table({"embedding": pa.FixedSizeListArray.from_arrays(values, 256)})

    makers = {
        "2 rounded float64": lambda: table(random.normal(size=(2, rows(10_000_000))).round(5)),
        "64 float64": lambda: table(random.normal(size=(64, rows(1_000_000)))),
        "128 int64 of 0 or 1": lambda: table(random.integers(0, 2, (128, rows(400_000)))),
        "lists of 256 float32": embeddings,
    }
    for name, make in makers.items():
        data = make()
        writers = {".parquet": pyarrow.parquet.write_table, ".csv": pyarrow.csv.write_csv}
        for suffix, write in writers.items():
            if suffix == ".csv" and data.num_columns == 1:
                continue
            path = folder / (name + suffix)
            write(data, path)
            yield path
            path.unlink()


def time_pyarrow(path: Path) -> tuple[float, float]:
    start = time.perf_counter()
    read = pyarrow.csv.read_csv if path.suffix == ".csv" else pyarrow.parquet.read_table
    table = read(path)
    has_table = time.perf_counter()
    if table.num_columns == 1:
        table[0].combine_chunks().flatten().to_numpy()
    else:
        matrix = np.empty((table.num_rows, table.num_columns))
        done = 0
        for batch in table.to_batches(4096):  # Blocks that stay in cache transpose fastest.
            matrix[done : done + batch.num_rows] = batch.to_tensor(row_major=False).to_numpy()
            done += batch.num_rows
    return has_table - start, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cli", type=Path, default=Path("build/release/bin/kmeans-cli"))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the row counts")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="where to write the files")
    parser.add_argument("--time-pyarrow", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.time_pyarrow:
        print(json.dumps(time_pyarrow(args.time_pyarrow)))
        return

    print("| columns | format | MB | ours, s | over pyarrow's table | over its matrix |")
    print("|---|---|--:|--:|--:|--:|")
    quick_fit = "-k 1 --init random --max-iter 1 --device cpu --json --quiet".split()
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        for path in write_files(Path(folder), args.scale):
            times = []
            for _ in range(args.repeats):
                fit = subprocess.check_output([args.cli, "fit", path, *quick_fit])
                peer = subprocess.check_output([sys.executable, __file__, "--time-pyarrow", path])
                times.append([json.loads(fit)["seconds"]["read"], *json.loads(peer)])
            ours, table, matrix = np.min(times, axis=0)
            print(
                f"| {path.stem} | {path.suffix} | {path.stat().st_size / 1e6:.0f} | {ours:.2f} "
                f"| {ours / table:.2f} | {ours / matrix:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
