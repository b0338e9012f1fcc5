"""Keeps an estimator's centres prepared from one small `predict` to the next."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from . import _native

# Beyond either, threads or a GPU gain more than preparing the centres again costs.
_MOST_ROWS = 256
_MOST_PRODUCTS = 2**28


@dataclass
class _Prepared:
    traits: tuple[object, ...]
    centers: bytes
    model: _native.Model
    # A thread takes one out while it predicts. With no lock, a forked child finds none held.
    idle: list[_native.Predictor] = field(default_factory=list)


# Outside the estimators, so that their pickles, copies and clones have none of it.
_PREPARED: WeakKeyDictionary[object, _Prepared] = WeakKeyDictionary()


def is_small(rows: _native.Rows, clusters: int) -> bool:
    return rows.count <= _MOST_ROWS and rows.count * rows.features * clusters <= _MOST_PRODUCTS


def predict(
    owner: object,
    centers: NDArray[Any],
    traits: tuple[object, ...],
    make_model: Callable[[], _native.Model],
    rows: _native.Rows,
) -> NDArray[np.int32]:
    """`traits` are all that the model depends on beside the centres, which may change in place."""
    centers = np.ascontiguousarray(centers)
    traits = (*traits, centers.shape, centers.dtype)
    kept = _PREPARED.get(owner)
    # Of two buffers of one size, this compares the bytes without copying them.
    if kept is None or kept.traits != traits or not kept.centers.startswith(centers.data):
        kept = _PREPARED[owner] = _Prepared(traits, centers.tobytes(), make_model())
    try:
        predictor = kept.idle.pop()
    except IndexError:
        predictor = _native.Predictor(kept.model)
    labels = np.empty(rows.count, np.int32)
    predictor.predict(rows, labels)
    kept.idle.append(predictor)
    return labels
