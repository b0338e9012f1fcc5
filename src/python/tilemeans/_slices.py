"""Rows that Python reads a slice at a time, whenever the library asks."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import check_integers, from_array, holds_numbers, is_plain_number, stored_type
from ._errors import BadInput
from ._native import DataType, Rows

_Read = Callable[[int, int], NDArray[Any]]

_LEAST_BLOCK_BYTES = 2**20
_MOST_BLOCK_BYTES = 2**26
_KEPT_BYTES = 2**24


def from_slices(read: _Read, shape: tuple[int, int], dtype: np.dtype[Any]) -> Rows:
    """`read(first, end)` gives those rows. Calls come from any thread, but never overlap."""
    stored = stored_type(dtype)

    def read_bytes(first: int, end: int) -> NDArray[np.uint8]:
        values = read(first, end)
        check_integers(values, range(shape[1]))
        return np.ascontiguousarray(values, stored).view(np.uint8)

    return Rows(read_bytes, *shape, DataType[stored.name])


def from_blocks(
    block: Callable[[int], NDArray[Any]], counts: Sequence[int], features: int, dtype: np.dtype[Any]
) -> Rows:
    """Blocks laid end to end, of which `block(i)` has `counts[i]` rows."""
    starts = [0, *accumulate(counts)]

    def read(first: int, end: int) -> NDArray[Any]:
        pieces = []
        while first < end:
            index = bisect_right(starts, first) - 1
            pieces.append(block(index)[first - starts[index] : end - starts[index]])
            first = starts[index + 1]
        if len(pieces) == 1:
            return pieces[0]
        for piece in pieces:  # Joining may round them.
            check_integers(piece, range(features))
        return np.concatenate(pieces)

    return from_slices(read, (starts[-1], features), dtype)


def from_matrices(matrices: Sequence[NDArray[Any]]) -> Rows:
    if len(matrices) == 1 and is_plain_number(matrices[0]):
        return from_array(matrices[0])
    dtype = np.result_type(*{matrix.dtype for matrix in matrices})
    return from_blocks(matrices.__getitem__, list(map(len, matrices)), matrices[0].shape[1], dtype)


def from_stored_array(x: Any) -> Rows:
    """An HDF5 dataset or a Zarr array."""
    dtype = np.dtype(x.dtype)
    if len(x.shape or ()) != 2 or x.shape[1] == 0 or not holds_numbers(dtype):
        raise BadInput(f"X must be rows x features of numbers, but is {dtype} of shape {x.shape}")
    rows, features = x.shape
    if x.chunks is None:
        return from_slices(lambda first, end: x[first:end], x.shape, dtype)

    # Chunks are unpacked whole, so read whole ones, and keep the latest for the next slices.
    row_bytes = features * dtype.itemsize
    step = x.chunks[0] * max(1, _LEAST_BLOCK_BYTES // (x.chunks[0] * row_bytes))
    step = min(step, max(1, _MOST_BLOCK_BYTES // row_bytes))

    @lru_cache(max(2, _KEPT_BYTES // (step * row_bytes)))
    def block(index: int) -> NDArray[Any]:
        return np.asarray(x[index * step : (index + 1) * step])

    counts = [min(step, rows - first) for first in range(0, rows, step)]
    return from_blocks(block, counts, features, dtype)
