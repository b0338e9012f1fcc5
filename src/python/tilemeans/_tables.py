"""pandas', Arrow's and Polars' tables and columns as rows."""

import sys
from importlib.util import find_spec
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import (
    check_conversion,
    check_integers,
    from_array,
    from_columns,
    from_sparse,
    holds_numbers,
    is_instance,
    is_plain_number,
)
from ._errors import BadInput
from ._native import Rows
from ._slices import from_matrices, from_slices


def _not_numeric(name: object, dtype: object) -> BadInput:
    return BadInput(f"column {name!r} is of type {dtype}, not numbers; drop it or encode it")


def _pandas_column(name: object, series: Any) -> NDArray[Any]:
    if series.dtype.kind in "cmM":
        raise _not_numeric(name, series.dtype)
    values: NDArray[Any] = series.to_numpy()
    if not is_plain_number(values):
        try:
            values = series.astype("Float64").to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise _not_numeric(name, series.dtype) from error
        check_conversion(series, values, [name])
    check_integers(values, [name])
    return values


def arrow_column(name: str, column: Any) -> list[NDArray[Any]]:
    types = sys.modules["pyarrow"].types
    kind = column.type
    if types.is_decimal(kind) or (types.is_boolean(kind) and column.null_count > 0):
        given, column = column, column.cast("float64")
        check_conversion(given, np.asarray(column), [name])
    elif not (types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind)):
        raise _not_numeric(name, kind)
    # Nulls become NaN.
    chunks = getattr(column, "chunks", [column]) or [column.combine_chunks()]
    arrays = [np.require(c.to_numpy(zero_copy_only=False), requirements="A") for c in chunks]
    for array in arrays:
        check_integers(array, [name])
    return arrays


def _uneven(name: object, row: int, length: int | None, width: int) -> BadInput:
    found = "no list" if length is None else f"a list of {length}"
    expected = f", but the first row has {width}" if row > 0 else ""
    return BadInput(
        f"row {row} (counted from 0) of column {name!r} has {found}{expected}; "
        "every row needs the same number of values, and at least one"
    )


def is_arrow_list(kind: Any) -> bool:
    """Tensors count, since they are stored as lists."""
    lists = "ListType", "LargeListType", "FixedSizeListType", "ListViewType", "LargeListViewType"
    return is_instance(getattr(kind, "storage_type", kind), "pyarrow", *lists)


def arrow_lists(name: str, chunk: Any, first_row: int, width: int) -> NDArray[Any]:
    """A chunk that has rows, as a matrix in place. A `width` of 0 is that of its first list."""
    from pyarrow import compute

    chunk = getattr(chunk, "storage", chunk)
    lengths = compute.list_value_length(chunk)
    width = width or lengths[0].as_py() or 0
    is_odd = compute.not_equal(lengths, width or -1).fill_null(True)
    if (row := compute.index(is_odd, True).as_py()) >= 0:
        raise _uneven(name, first_row + row, lengths[row].as_py(), width)
    return arrow_column(name, chunk.flatten())[0].reshape(-1, width)


def _from_arrow_lists(name: str, column: Any) -> Rows:
    matrices: list[NDArray[Any]] = []
    first_row = 0
    for chunk in filter(len, getattr(column, "chunks", [column])):
        width = matrices[0].shape[1] if matrices else 0
        matrices.append(arrow_lists(name, chunk, first_row, width))
        first_row += len(chunk)
    if not matrices:
        raise BadInput(f"column {name!r} has no rows to tell the number of features by")
    return from_matrices(matrices)


def _from_objects(name: object, lists: NDArray[np.object_]) -> Rows:
    """For lists and arrays that are objects of their own, as pandas keeps them."""
    width = len(lists[0])
    types = set()
    for row, values in enumerate(lists):
        length = len(values) if _is_vector(values) else None
        if length != width or width == 0:
            raise _uneven(name, row, length, width)
        types.add(getattr(values, "dtype", np.dtype(np.float64)))
    for dtype in types:
        if not holds_numbers(dtype) and dtype != np.dtype(object):
            raise _not_numeric(name, dtype)
    common = np.result_type(*types)

    def read(first: int, end: int) -> NDArray[Any]:
        given = lists[first:end].tolist()
        try:
            values = np.array(given, common if holds_numbers(common) else np.float64)
        except (TypeError, ValueError) as error:
            raise BadInput(
                f"column {name!r} holds something other than numbers: {error}"
            ) from error
        if values.ndim != 2:
            raise BadInput(f"column {name!r} holds lists of lists, not of numbers")
        if values.dtype == np.float64:
            check_conversion(given, values, [name] * width)
        return values

    return from_slices(read, (len(lists), width), common)


def _is_vector(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _as_arrow(column: Any) -> Any:
    """The column itself if Arrow cannot show it in place."""
    if is_instance(column, "polars", "Series") and find_spec("pyarrow"):
        import pyarrow

        try:
            return pyarrow.chunked_array(column)
        except pyarrow.ArrowException as error:
            raise _not_numeric(column.name, column.dtype) from error
    if is_instance(column, "pandas", "Series") and is_instance(
        column.dtype, "pandas", "ArrowDtype"
    ):
        return column.array.__arrow_array__()
    return column


def is_list_column(column: Any) -> bool:
    if is_instance(column, "pyarrow", "Array", "ChunkedArray"):
        return is_arrow_list(column.type)
    if is_instance(column, "polars", "Series"):
        return is_instance(column.dtype, "polars", "List", "Array")
    if not is_instance(column, "pandas", "Series"):
        return False
    if is_instance(column.dtype, "pandas", "ArrowDtype"):
        return is_arrow_list(column.dtype.pyarrow_dtype)
    return column.dtype == object and len(column) > 0 and _is_vector(column.iloc[0])


def from_list_column(column: Any, name: Any = None) -> Rows:
    name = getattr(column, "name", name) or "X"
    column = _as_arrow(column)
    if is_instance(column, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow_lists(name, column)
    values = column.to_numpy()
    return from_array(values) if values.ndim == 2 else _from_objects(name, values)


def element_names(name: object, width: int) -> list[str]:
    """As kmeans-cli calls them, so that models pass between the two."""
    return [f"{name}[{index}]" for index in range(width)]


def is_table(x: Any) -> bool:
    return (
        is_instance(x, "pandas", "DataFrame")
        or is_instance(x, "pyarrow", "Table", "RecordBatch")
        or is_instance(x, "polars", "DataFrame")
    ) and x.shape[1] > 0


def _named_columns(table: Any) -> list[tuple[Any, Any]]:
    if is_instance(table, "pandas", "DataFrame"):
        return list(table.items())
    if is_instance(table, "polars", "DataFrame"):
        return [(series.name, series) for series in table.get_columns()]
    return list(zip(table.column_names, table.columns, strict=True))


def _is_one_array(frame: Any) -> bool:
    """A frame made from one array is one block, which has a view. Others have a view a column."""
    first = frame.iloc[:1].to_numpy()
    return np.may_share_memory(first, frame.iloc[:1].to_numpy()) and is_plain_number(first)


def from_table(table: Any) -> Rows:
    is_pandas = is_instance(table, "pandas", "DataFrame")
    if is_pandas and _is_one_array(table):
        return from_array(table.to_numpy(), list(table.columns))
    columns = _named_columns(table)
    for name, column in columns:
        if not is_list_column(column):
            continue
        if len(columns) > 1:
            raise BadInput(
                f"column {name!r} holds lists, so it must be the only one; pass X[{name!r}]"
            )
        rows = from_list_column(column, name)
        rows.names = element_names(name, rows.features)
        return rows
    if is_pandas:
        if all(_is_sparse_about_zero(dtype) for dtype in table.dtypes):
            return from_sparse(table.sparse.to_coo())
        return from_columns([[_pandas_column(name, series)] for name, series in columns])
    if not find_spec("pyarrow"):
        return from_array(table)
    return from_columns([arrow_column(name, _as_arrow(column)) for name, column in columns])


def _is_sparse_about_zero(dtype: Any) -> bool:
    if not is_instance(dtype, "pandas", "SparseDtype"):
        return False
    return isinstance(dtype.fill_value, Real) and float(dtype.fill_value) == 0
