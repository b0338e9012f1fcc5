"""NumPy's and SciPy's arrays as rows, and the checks that every kind of X needs."""

import sys
from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from ._errors import BadInput
from ._native import Rows

# What the library reads as it is, beside bfloat16. All but float64 are clustered as float32.
_STORED_TYPES = tuple(np.dtype(t) for t in ("f8", "f4", "f2", "i1", "u1"))
LARGEST_EXACT_INTEGER = 2**53


def is_instance(x: object, module: str, *classes: str) -> bool:
    """Like isinstance, without importing a package that the caller does not use."""
    package = sys.modules.get(module)
    return package is not None and isinstance(x, tuple(getattr(package, c) for c in classes))


def is_plain_number(x: NDArray[Any]) -> bool:
    return x.dtype.kind in "fiub" and x.itemsize <= 8 and x.dtype.isnative and x.flags.aligned


def too_wide(name: object, value: object) -> BadInput:
    return BadInput(
        f"column {name!r} holds the integer {value}, which is beyond 2^53, where float64 merges "
        "neighbours; drop it, subtract an offset, or ask for the rounding with astype('float64')"
    )


def check_integers(values: NDArray[Any], names: Sequence[object]) -> None:
    """For a column or a matrix that is yet to be converted."""
    if values.dtype.kind not in "iu" or values.itemsize < 8 or values.size == 0:
        return
    for extremes in (values.min(axis=0), values.max(axis=0)):
        for name, value in zip(names, np.atleast_1d(extremes).tolist(), strict=True):
            if abs(value) > LARGEST_EXACT_INTEGER:
                raise too_wide(name, value)


def check_conversion(given: Any, converted: NDArray[Any], names: Sequence[object]) -> None:
    """For a column or a matrix whose values may have been of any type."""
    suspects = np.abs(converted.reshape(len(converted), -1)) >= np.float64(LARGEST_EXACT_INTEGER)
    if not suspects.any():
        return
    originals = np.asarray(given, dtype=object).reshape(suspects.shape)
    for row, column in np.argwhere(suspects):
        value = originals[row, column]
        whole = isinstance(value, Decimal) and value.as_tuple().exponent == 0
        if (whole or isinstance(value, Integral)) and abs(int(value)) > LARGEST_EXACT_INTEGER:
            raise too_wide(names[column], value)


def _is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """That of ml_dtypes, which JAX and TensorFlow use."""
    return dtype.kind == "V" and dtype.name == "bfloat16"


def holds_numbers(dtype: np.dtype[Any]) -> bool:
    return (dtype.kind in "fiub" and dtype.itemsize <= 8) or _is_bfloat16(dtype)


def stored_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What the library is given in place of this type."""
    if _is_bfloat16(dtype):
        return dtype
    dtype = np.dtype(np.uint8) if dtype == np.bool_ else dtype.newbyteorder("=")
    return dtype if dtype in _STORED_TYPES else np.dtype(np.float64)


def from_columns(columns: list[list[NDArray[Any]]]) -> Rows:
    def readable(chunk: NDArray[Any]) -> NDArray[Any]:
        if chunk.dtype == np.bool_:
            return chunk.view(np.uint8)
        return chunk.astype(np.float32) if chunk.dtype == np.float16 else chunk

    columns = [[readable(chunk) for chunk in chunks] for chunks in columns]
    common = np.result_type(*{chunk.dtype for chunks in columns for chunk in chunks})
    return Rows(columns, common in _STORED_TYPES and common != np.float64)


def from_array(x: Any, names: Sequence[object] = ()) -> Rows:
    if np.ma.is_masked(x):
        x = x.astype(np.float64).filled(np.nan)
    is_matrix = isinstance(x, np.ndarray) and x.ndim == 2 and x.shape[1] > 0
    if is_matrix and _is_bfloat16(x.dtype):
        return Rows.of_bfloat16(np.require(x.view(np.uint16), requirements="A"))
    if not (is_matrix and is_plain_number(x)):
        # The library looks for NaN itself, and names the row and the column.
        given = x
        x = check_array(x, dtype=[np.float64, np.float32], ensure_all_finite=False, input_name="X")
        x = np.require(x, requirements="A")
        check_conversion(given, x, range(x.shape[1]))
    x = np.asarray(x)
    check_integers(x, names or range(x.shape[1]))
    if x.dtype == np.bool_:
        x = x.view(np.uint8)
    if x.dtype in _STORED_TYPES and min(x.strides) > 0:
        return Rows(x)
    return from_columns([[column] for column in x.T])


def from_sparse(x: Any) -> Rows:
    """In place if it is CSR of float32 or float64."""
    if len(x.shape) != 2 or x.shape[1] == 0 or not holds_numbers(x.dtype):
        raise BadInput(
            f"X must be rows x features of real numbers, but is {x.dtype} of shape {x.shape}"
        )
    x = x.tocsr()
    values, columns, starts = x.data, x.indices, x.indptr
    # The library gets pointers, so it cannot tell where the arrays end.
    if (
        starts.shape != (x.shape[0] + 1,)
        or starts.min() < 0
        or starts.max() > min(len(values), len(columns))
    ):
        raise BadInput("X is a damaged sparse matrix: its indptr does not suit its shape and data")
    if values.dtype.kind in "iu" and values.itemsize == 8 and len(values) > 0:
        for place in values.argmin(), values.argmax():
            if abs(int(values[place])) > LARGEST_EXACT_INTEGER:
                raise too_wide(int(columns[place]), values[place])
    value_type = np.float64 if stored_type(values.dtype) == np.float64 else np.float32
    index_type = np.int32 if columns.dtype == starts.dtype == np.int32 else np.int64
    return Rows.of_sparse(
        np.require(values, value_type, ("C", "A")),
        np.require(columns, index_type, ("C", "A")),
        np.require(starts, index_type, ("C", "A")),
        x.shape[1],
    )
