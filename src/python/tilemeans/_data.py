"""Turns what users pass as X and as weights into what the library reads, in place if it can."""

import sys
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ._arrays import from_array, from_sparse, is_instance
from ._dlpack import from_dlpack, is_foreign, is_on_gpu, weights_on_host
from ._errors import BadInput, InvalidArgument
from ._files import Files, from_files
from ._native import Rows
from ._slices import from_stored_array
from ._tables import from_list_column, from_table, is_list_column, is_table

_Path = str | PathLike[str]


def _read(x: Any, spill_dir: _Path | None) -> Rows:
    if isinstance(x, np.ndarray):
        return from_array(x)
    if issparse(x):
        return from_sparse(x)
    if is_table(x):
        return from_table(x)
    if is_list_column(x):
        return from_list_column(x)
    if isinstance(x, str | PathLike | Files):
        return from_files(x if isinstance(x, Files) else Files(x), spill_dir)
    if is_instance(x, "h5py", "Dataset") or is_instance(x, "zarr", "Array"):
        return from_stored_array(x)
    if is_instance(x, "h5py", "Group") or is_instance(x, "zarr", "Group"):
        raise BadInput(f"X is a group of arrays; pass one of {sorted(x.keys())[:10]}, as X[name]")
    if is_instance(x, "polars", "LazyFrame"):
        raise BadInput("X is a LazyFrame; pass X.collect(), or the file of X.sink_parquet()")
    return from_dlpack(x) if is_foreign(x) else from_array(x)


def as_rows(x: Any, spill_dir: _Path | None = None, *, may_be_empty: bool = False) -> Rows:
    rows = _read(x, spill_dir)
    if rows.count == 0 and not may_be_empty:
        raise BadInput(
            f"Found array with 0 sample(s) (shape=(0, {rows.features})) while a minimum of 1 is "
            "required."
        )
    return rows


def for_callable_init(x: Any, rows: Rows) -> Any:
    """X as scikit-learn gives it to an `init` that is a function."""
    is_plain = not (rows.names or is_list_column(x) or is_on_gpu(x))
    if not is_plain or isinstance(x, str | PathLike | Files):
        raise InvalidArgument(
            "a callable init needs X as an array or a table of numbers on the host; "
            "call it yourself, and pass its centres as init"
        )
    return check_array(x, accept_sparse="csr", dtype=rows.dtype)


def check_features(estimator: object, x: Any, rows: Rows, reset: bool) -> None:
    """Sets or checks `n_features_in_` and `feature_names_in_`, as scikit-learn does."""
    if names := rows.names:
        # scikit-learn takes names only from a table, so make an empty one.
        if "pandas" in sys.modules:
            x = sys.modules["pandas"].DataFrame(np.empty((0, len(names))), columns=names)
        elif "pyarrow" in sys.modules:
            x = sys.modules["pyarrow"].table([[]] * len(names), names)
        else:
            x = sys.modules["polars"].DataFrame(schema=names)
    elif is_instance(x, "pyarrow", "RecordBatch"):
        x = sys.modules["pyarrow"].Table.from_batches([x])
    described = (
        x if hasattr(x, "columns") and not isinstance(x, Files) else np.empty((0, rows.features))
    )
    validate_data(estimator, described, skip_check_array=True, reset=reset)


def as_weights(weights: Any, rows: int) -> NDArray[np.float64] | None:
    if weights is None:
        return None
    if isinstance(weights, Real):
        return np.full(rows, float(weights))
    checked: NDArray[np.float64] = check_array(
        weights_on_host(weights),
        ensure_2d=False,
        ensure_min_samples=0,
        dtype=np.float64,
        order="C",
        input_name="sample_weight",
    )
    if checked.shape != (rows,):
        raise BadInput(f"sample_weight.shape == {checked.shape}, expected {(rows,)}")
    return checked
