"""Many independent problems in one call."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from . import _native
from ._data import as_rows, as_weights
from ._errors import BadInput, InvalidArgument
from ._estimator import KMeans


@dataclass(frozen=True)
class ManyFits:
    """What `fit_many` found, with an entry for each problem.

    Attributes
    ----------
    centroids : ndarray of shape (n_problems, k, n_features)
        A list of arrays if the problems differ in their features or their type.
    labels : ndarray of shape (n_problems, n_samples)
        A list of arrays if the problems differ in their rows.
    inertia, n_iter : ndarray of shape (n_problems,)
    """

    centroids: NDArray[np.floating[Any]] | list[NDArray[np.floating[Any]]]
    labels: NDArray[np.int32] | list[NDArray[np.int32]]
    inertia: NDArray[np.float64]
    n_iter: NDArray[np.int64]


def _stacked_if_alike(arrays: list[NDArray[Any]]) -> NDArray[Any] | list[NDArray[Any]]:
    return np.stack(arrays) if len({(a.shape, a.dtype) for a in arrays}) == 1 else arrays


def _listed(name: str, given: Any, dimensions: int) -> list[Any]:
    holds_arrays = isinstance(given, np.ndarray) and given.dtype == object
    if hasattr(given, "shape") and not holds_arrays and len(given.shape) != dimensions:
        raise BadInput(
            f"{name} must be a {dimensions}-D array or a list of {dimensions - 1}-D ones, "
            f"but its shape is {tuple(given.shape)}"
        )
    return list(given)


def fit_many(
    problems: Iterable[Any],
    k: int,
    *,
    sample_weight: Iterable[Any] | None = None,
    **parameters: Any,
) -> ManyFits:
    """Cluster each problem as `KMeans(k, **parameters).fit` would, but share threads and launches.

    Parameters
    ----------
    problems : array of shape (n_problems, n_samples, n_features), or list of arrays
        Those of a list may differ in shape, and be anything that `KMeans` takes.
    k : int
    sample_weight : array of shape (n_problems, n_samples), or list of arrays or None, default=None
    **parameters
        Those of `KMeans`, such as `random_state`, `n_init` and `device`. All problems get the same
        seed. Callbacks, `verbose`, checkpoints and a callable `init` are refused.
    """
    estimator = KMeans(k, **parameters)
    if estimator.callbacks or estimator.verbose or callable(estimator.init):
        raise InvalidArgument("fit_many takes no callbacks, verbose or callable init")
    if estimator.output_type != "numpy":
        raise InvalidArgument("fit_many takes no output_type: its results are NumPy arrays")
    options = estimator._options()
    start = None if isinstance(estimator.init, str) else as_rows(estimator.init)

    problems = _listed("problems", problems, 3)
    given = (
        [None] * len(problems)
        if sample_weight is None
        else _listed("sample_weight", sample_weight, 2)
    )
    if len(given) != len(problems):
        raise BadInput(f"sample_weight has {len(given)} entries for {len(problems)} problems")
    rows, weights = [], []
    for index, problem in enumerate(problems):
        try:
            rows.append(as_rows(problem, estimator.spill_dir))
            weights.append(as_weights(given[index], rows[-1].count))
        except ValueError as error:
            raise BadInput(f"problem {index} (counted from 0): {error}") from error

    fits = _native.fit_many(rows, weights, start, options)
    warned: dict[str, list[int]] = {}
    for index, (*_, messages) in enumerate(fits):
        for message in messages:
            warned.setdefault(message, []).append(index)
    for message, (first, *others) in warned.items():
        place = f"problem {first}" + (f" and {len(others)} more" if others else "")
        category = ConvergenceWarning if "distinct" in message else RuntimeWarning
        warnings.warn(f"{place}: {message}", category, stacklevel=2)
    return ManyFits(
        _stacked_if_alike([fit[0] for fit in fits]),
        _stacked_if_alike([fit[1] for fit in fits]),
        np.array([fit[2] for fit in fits], np.float64),
        np.array([fit[3] for fit in fits], np.int64),
    )
