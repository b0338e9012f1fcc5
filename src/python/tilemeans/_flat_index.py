"""Exact search with the interface of FAISS's flat indexes."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import from_array, holds_numbers, stored_type
from ._base import warn_of
from ._errors import BadInput, InvalidArgument
from ._parameters import execution_on, whole_number
from ._slices import from_slices

METRIC_INNER_PRODUCT = 0
METRIC_L2 = 1

_Found = tuple[NDArray[np.floating[Any]], NDArray[np.int32]]


def as_vectors(name: str, x: ArrayLike, d: int) -> NDArray[Any]:
    """What is clustered as float32, as FAISS does with every type."""
    x = np.asarray(x)
    if x.ndim != 2 or x.shape[1] != d:
        raise BadInput(f"{name} must have the shape (n, {d}), but has {x.shape}")
    is_narrow = holds_numbers(x.dtype) and stored_type(x.dtype) != np.float64
    return x if is_narrow and x.dtype.isnative else x.astype(np.float32)


def lengths_of(x: NDArray[Any]) -> NDArray[np.float64]:
    step = max(1, 2**17 // max(1, x.shape[1]))
    lengths = np.empty(len(x))
    for first in range(0, len(x), step):
        block = np.ascontiguousarray(x[first : first + step], np.float64)
        lengths[first : first + step] = np.linalg.norm(block, axis=1)
    return lengths


class IndexFlat:
    metric_type: ClassVar[int]
    _worst: ClassVar[float]
    is_trained = True

    def __init__(self, d: int, *, device: str = "cpu") -> None:
        self.d = whole_number("d", d)
        self.device = device
        self.reset()

    @property
    def ntotal(self) -> int:
        return sum(map(len, self._added))

    def train(self, x: ArrayLike) -> None:
        """A flat index has nothing to learn."""

    def reset(self) -> None:
        self._added: list[NDArray[np.float32]] = [np.empty((0, self.d), np.float32)]

    def add(self, x: ArrayLike) -> None:
        self._added.append(as_vectors("x", x, self.d).astype(np.float32, order="C"))

    def reconstruct(self, key: int) -> NDArray[np.float32]:
        return self.reconstruct_n(key, 1).reshape(self.d)

    def reconstruct_n(self, n0: int = 0, ni: int = -1) -> NDArray[np.float32]:
        end = self.ntotal if ni == -1 else n0 + ni
        if not 0 <= n0 <= end <= self.ntotal:
            raise InvalidArgument(f"the index holds {self.ntotal} vectors, not {n0} to {end - 1}")
        return self._vectors()[n0:end].copy()

    def search(self, x: ArrayLike, k: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Each query's `k` best vectors, the best first. Places beyond `ntotal` hold -1."""
        x, k = as_vectors("x", x, self.d), whole_number("k", k)
        scores = np.full((len(x), k), self._worst, np.float32)
        labels = np.full((len(x), k), -1, np.int64)
        if (found := min(k, self.ntotal)) > 0 and len(x) > 0:
            scores[:, :found], labels[:, :found] = self._best(x, found)
        return scores, labels

    def assign(self, x: ArrayLike, k: int) -> NDArray[np.int64]:
        return self.search(x, k)[1]

    def _vectors(self) -> NDArray[np.float32]:
        if len(self._added) > 1:
            self._added = [np.concatenate(self._added)]
        return self._added[0]

    def _best(self, x: NDArray[Any], count: int) -> _Found:
        raise NotImplementedError

    def _nearest(self, vectors: NDArray[Any], queries: _native.Rows, count: int) -> _Found:
        """With squared distances."""
        model = _native.Model.from_centroids(from_array(vectors), [], _native.Metric.euclidean, [])
        distances = np.empty((queries.count, count))
        labels = np.empty((queries.count, count), np.int32)
        warn_of(model.nearest(queries, execution_on(self.device), distances, labels), stacklevel=5)
        return np.square(distances, out=distances), labels


class IndexFlatL2(IndexFlat):
    """`search` gives squared Euclidean distances, the least first."""

    metric_type = METRIC_L2
    _worst = float(np.finfo(np.float32).max)

    def _best(self, x: NDArray[Any], count: int) -> _Found:
        return self._nearest(self._vectors(), from_array(x), count)


class IndexFlatIP(IndexFlat):
    """`search` gives inner products, the greatest first."""

    metric_type = METRIC_INNER_PRODUCT
    _worst = float(np.finfo(np.float32).min)

    def _best(self, x: NDArray[Any], count: int) -> _Found:
        # On a sphere, the nearest has the greatest product. One more coordinate lifts the vectors
        # onto it, and the queries are scaled onto it with a 0 there.
        vectors = self._vectors()
        own_lengths, lengths = lengths_of(vectors), lengths_of(x)
        for name, checked in ("vector", own_lengths), ("row", lengths):
            for index in np.flatnonzero(~np.isfinite(checked))[:1]:
                raise BadInput(f"{name} {index} (counted from 0) holds NaN or an infinity")
        radius = own_lengths.max() or 1.0
        lifted = np.column_stack([vectors, np.sqrt(radius**2 - own_lengths**2)]) / radius

        def read(first: int, end: int) -> NDArray[np.float64]:
            queries = np.zeros((end - first, self.d + 1))
            queries[:, :-1] = x[first:end]
            queries /= np.where(lengths[first:end] > 0, lengths[first:end], 1)[:, None]
            return queries

        queries = from_slices(read, (len(x), self.d + 1), lifted.dtype)
        squares, labels = self._nearest(lifted, queries, count)
        return (1 - squares / 2) * (radius * lengths[:, None]), labels
