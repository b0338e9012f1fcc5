"""A path as rows: finds the files, and maps those that hold a plain matrix."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import holds_numbers
from ._errors import BadInput, InvalidArgument, IoError
from ._native import Rows
from ._slices import from_blocks, from_matrices
from ._table_files import from_table_files, is_table_file

# Each row starts with its length.
_VECS = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}
# The file starts with its shape.
_BINS = {".fbin": "<f4", ".ibin": "<i4", ".u8bin": "u1", ".i8bin": "i1"}
_WAYS_OUT = {
    r"\.(h5|hdf5|hdf)$": "pass h5py.File(path)[name]",
    r"\.zarr$": "pass zarr.open_array(path)",
    r"\.npz$": "pass scipy.sparse.load_npz(path) or numpy.load(path)[name]",
    r"\.(svm|libsvm)$": "pass what sklearn.datasets.load_svmlight_file(path) reads",
}
_NO_DATA = re.compile(r"[._].*|(readme|licen[cs]e)(\..*)?|.*\.(crc|md5|sha256)", re.IGNORECASE)
_TABLE_LOGS = {"_delta_log", "_spark_metadata", "_versions", ".hoodie"}
_MOST_OPEN_FILES = 64


@dataclass(frozen=True)
class Files:
    """A table's file or folder as X, with the columns that are its features, in that order."""

    path: str | PathLike[str]
    columns: Sequence[str] | None = None


def _chosen_columns(source: Files) -> list[str] | None:
    if source.columns is None:
        return None
    names = [source.columns] if isinstance(source.columns, str) else list(source.columns)
    if not names or not all(isinstance(n, str) for n in names) or len(set(names)) < len(names):
        raise InvalidArgument(f"columns must be one or more distinct names, but is {names}")
    return names


def _is_matrix_file(file: Path) -> bool:
    return file.suffix.lower() in (".npy", *_VECS, *_BINS)


def _unknown_format(path: Path) -> BadInput:
    ways = (way for suffix, way in _WAYS_OUT.items() if re.search(suffix, path.name.lower()))
    usual = "those are .npy, .parquet, .arrow, .feather, .csv, .tsv, .fvecs, .fbin and their kin"
    return BadInput(f"'{path}' is in no format that is read by its path; {next(ways, usual)}")


def _files_in(path: Path) -> Iterator[Path]:
    if not path.is_dir() or path.suffix == ".zarr":
        path.stat()
        if not (_is_matrix_file(path) or is_table_file(path)):
            raise _unknown_format(path)
        yield path
        return
    for entry in sorted(path.iterdir()):
        if entry.name in _TABLE_LOGS:
            raise BadInput(
                f"'{entry}' is a table's log, so the files beside it may hold deleted rows; "
                "read the table with its own library"
            )
        if not _NO_DATA.fullmatch(entry.name):
            yield from _files_in(entry)


def _map(file: Path) -> NDArray[Any]:
    suffix, size = file.suffix.lower(), file.stat().st_size
    if suffix == ".npy":
        values: NDArray[Any] = np.lib.format.open_memmap(file, mode="r")
        return values[:, None] if values.ndim == 1 else values
    header = [*np.fromfile(file, "<u4", 2).tolist(), 0, 0]
    if suffix in _BINS:
        rows, width = header[:2]
        if size != 8 + rows * width * np.dtype(_BINS[suffix]).itemsize:
            raise ValueError(f"its {size} bytes do not hold {rows} x {width} values")
        return np.memmap(file, _BINS[suffix], "r", 8, (rows, width))
    width = header[0]
    if width == 0 or size % (4 + width * np.dtype(_VECS[suffix]).itemsize) != 0:
        raise ValueError(f"its {size} bytes are no whole number of rows of {width} values")
    records = np.memmap(file, [("length", "<u4"), ("values", _VECS[suffix], (width,))], "r")
    return records["values"]


def _check_lengths(file: Path, matrix: NDArray[Any]) -> None:
    """Of a file in which every row states its own."""
    stated = np.ndarray(len(matrix), "<u4", np.memmap(file, mode="r"), 0, matrix.strides[:1])
    if stated.min() != stated.max():
        row = int(np.argmax(stated != stated[0]))
        raise ValueError(f"row {row} (counted from 0) has {stated[row]} values, not {stated[0]}")


def _checked_matrix(file: Path) -> NDArray[Any]:
    try:
        matrix = _map(file)
        if file.suffix.lower() in _VECS:
            _check_lengths(file, matrix)
    except (ValueError, EOFError) as error:
        raise BadInput(f"'{file}' cannot be read: {error}") from error
    if matrix.ndim != 2 or matrix.shape[1] == 0 or not holds_numbers(matrix.dtype):
        raise BadInput(
            f"'{file}' must hold rows x features of numbers, "
            f"but has {matrix.dtype} of shape {matrix.shape}"
        )
    return matrix


def _from_matrix_files(files: list[Path]) -> Rows:
    first = _checked_matrix(files[0])
    if len(files) == 1:
        return from_matrices([first])
    counts, types = [], set()
    for file in files:
        matrix = _checked_matrix(file)
        if matrix.shape[1] != first.shape[1]:
            raise BadInput(
                f"'{file}' has {matrix.shape[1]} features, but '{files[0]}' has {first.shape[1]}"
            )
        counts.append(len(matrix))
        types.add(matrix.dtype)
    # A map holds a descriptor, and a folder may have more files than a process may open.
    block = lru_cache(_MOST_OPEN_FILES)(lambda index: _map(files[index]))
    return from_blocks(block, counts, first.shape[1], np.result_type(*types))


def from_files(source: Files, spill_dir: str | PathLike[str] | None) -> Rows:
    path, chosen = source.path, _chosen_columns(source)
    if path == "":  # Path would take it for the current folder.
        raise BadInput("X is an empty string, not a path")
    try:
        files = list(_files_in(Path(path)))
        if not files:
            raise BadInput(f"the folder '{path}' holds no data files")
        for file in files:
            if _is_matrix_file(file) != _is_matrix_file(files[0]):
                raise BadInput(f"'{files[0]}' and '{file}' are an array and a table; keep one kind")
        if _is_matrix_file(files[0]):
            if chosen is not None:
                raise InvalidArgument(f"'{files[0]}' is an array, which has no named columns")
            return _from_matrix_files(files)
    except OSError as error:
        raise IoError(f"cannot read '{error.filename or path}': {error.strerror}") from error
    return from_table_files(files, chosen, spill_dir)
