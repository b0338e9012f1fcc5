"""FAISS's `Kmeans`, and what scripts use around it. FAISS itself is not needed.

Write `from tilemeans import faiss` in place of `import faiss`.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import from_array
from ._base import warn_of
from ._data import as_weights
from ._errors import BadInput, InvalidArgument
from ._events import Callback, Iteration
from ._flat_index import (
    METRIC_INNER_PRODUCT,
    METRIC_L2,
    IndexFlatIP,
    IndexFlatL2,
    as_vectors,
    lengths_of,
)
from ._parameters import execution_on, not_negative, refuse, whole_number

__all__ = [
    "METRIC_INNER_PRODUCT",
    "METRIC_L2",
    "ClusteringInitMethod_AFK_MC2",
    "ClusteringInitMethod_KMEANS_PLUS_PLUS",
    "ClusteringInitMethod_RANDOM",
    "ClusteringParameters",
    "IndexFlatIP",
    "IndexFlatL2",
    "Kmeans",
    "get_num_gpus",
    "normalize_L2",
]

ClusteringInitMethod_RANDOM = 0
ClusteringInitMethod_KMEANS_PLUS_PLUS = 1
ClusteringInitMethod_AFK_MC2 = 2
_INITS = _native.Init.random, _native.Init.kmeans_plus_plus, _native.Init.automatic


def get_num_gpus() -> int:
    """Those that tilemeans can use."""
    return len(_native.usable_gpus())


def normalize_L2(x: NDArray[np.floating[Any]]) -> None:
    """Scales each row to length 1, in place. Rows of zeros stay."""
    if not (isinstance(x, np.ndarray) and x.ndim == 2 and x.dtype.kind == "f"):
        raise BadInput("x must be a two-dimensional NumPy array of floats")
    lengths = lengths_of(x)[:, None]
    np.divide(x, lengths, out=x, where=lengths > 0, casting="same_kind")


@dataclass(slots=True)
class ClusteringParameters:
    """The keywords of `Kmeans`, with FAISS's defaults.

    `ClusteringInitMethod_AFK_MC2` gets tilemeans's own quick stand-in for k-means++.
    """

    niter: int = 25
    nredo: int = 1
    verbose: bool = False
    spherical: bool = False
    int_centroids: bool = False
    frozen_centroids: bool = False
    min_points_per_centroid: int = 39
    max_points_per_centroid: int = 256
    seed: int = 1234
    init_method: int = ClusteringInitMethod_RANDOM
    early_stop_threshold: float = 0.0
    # These have no effect. They steer FAISS's own means, and values are always checked.
    afkmc2_chain_length: int = 50
    apply_pca: bool = True
    check_input_data_for_NaNs: bool = True
    decode_block_size: int = 32768
    progressive_dim_steps: int = 0
    update_index: bool = False
    use_faster_subsampling: bool = False
    use_super_kmeans: bool = False


class _Statistics(Callback):
    """Keeps `iteration_stats`, and stops a start whose objective has settled."""

    def __init__(self, parameters: ClusteringParameters, weight: float) -> None:
        self.entries: list[dict[str, float]] = []
        self.is_settled = False
        self._parameters = parameters
        self._weight = weight
        self._previous: float | None = None
        self._seconds = 0.0

    def begin_start(self) -> None:
        self._previous, self.is_settled = None, False

    def on_iteration(self, iteration: Iteration) -> bool:
        weights = iteration.weights()
        shares = weights / weights.sum()
        # The library's samples are weighed otherwise than FAISS's, so go by the mean.
        mean_square = iteration.inertia / weights.sum()
        objective = self._weight * (
            1 - mean_square / 2 if self._parameters.spherical else mean_square
        )
        self._seconds += iteration.seconds
        entry = {
            "obj": float(objective),
            "time": self._seconds,
            "time_search": self._seconds,
            "imbalance_factor": float(len(shares) * np.square(shares).sum()),
            "nsplit": iteration.empty_clusters,
        }
        self.entries.append(entry)
        if self._parameters.verbose:
            print(
                f"  Iteration {len(self.entries) - 1} ({self._seconds:.2f} s): "
                f"objective={objective:g} imbalance={entry['imbalance_factor']:.3f} "
                f"nsplit={iteration.empty_clusters}"
            )
        previous, self._previous = self._previous, objective
        if previous is not None and (threshold := self._parameters.early_stop_threshold) > 0:
            self.is_settled = bool(abs(objective - previous) <= threshold * abs(previous))
        return self.is_settled


class _Training:
    """One call of `train`."""

    def __init__(
        self, kmeans: Kmeans, x: NDArray[Any], weights: NDArray[np.float64] | None
    ) -> None:
        cp = self._parameters = kmeans.cp
        options = self._options = _native.Options()
        options.k = whole_number("k", kmeans.k)
        options.init = _INITS[whole_number("init_method", cp.init_method, 0, len(_INITS) - 1)]
        options.n_init, options.tol = 1, 0
        options.labels = options.inertia = False
        options.execution = execution_on(kmeans._device())
        self._iterations = whole_number("niter", cp.niter, least=0)
        not_negative("early_stop_threshold", cp.early_stop_threshold)

        if cp.spherical:
            options.metric = _native.Metric.cosine
            x, weights = _weighed_by_length(x, weights)
        if len(x) < options.k:
            raise InvalidArgument(
                f"there are {len(x)} training points{' beside zeros' if cp.spherical else ''}, "
                f"but k = {options.k} needs at least as many"
            )
        most = options.k * whole_number(
            "max_points_per_centroid", cp.max_points_per_centroid, most=2**62
        )
        options.sample = most if most < len(x) else 0
        self._rows, self._weights = from_array(x), weights
        weight = len(x) if weights is None else float(weights.sum())
        self.statistics = _Statistics(cp, weight * min(1, most / len(x)))

    def start(self, seed: int, given: NDArray[Any] | None) -> NDArray[np.float32]:
        cp, centroids = self._parameters, given
        self._options.seed = seed
        self.statistics.begin_start()
        frozen = given if cp.frozen_centroids else None
        if given is not None and len(given) < self._options.k:
            centroids = np.concatenate([given, self._iterate(None, 0)[len(given) :]])
        if frozen is None and not cp.int_centroids and self._iterations > 0:
            return self._iterate(centroids, self._iterations)

        # The library cannot hold centroids in place or round them, so do that between iterations.
        centroids = self._constrained(self._iterate(centroids, 0), frozen)
        for _ in range(self._iterations):
            before, centroids = centroids, self._constrained(self._iterate(centroids, 1), frozen)
            if self.statistics.is_settled or np.array_equal(before, centroids):
                break
        return centroids

    def _constrained(
        self, centroids: NDArray[np.float32], frozen: NDArray[Any] | None
    ) -> NDArray[np.float32]:
        if frozen is not None:
            centroids[: len(frozen)] = frozen
            if self._parameters.spherical:
                normalize_L2(centroids[: len(frozen)])
        if self._parameters.int_centroids:
            # Halves go away from zero, as in C.
            centroids[:] = np.trunc(centroids.astype(np.float64) + np.copysign(0.5, centroids))
        return centroids

    def _iterate(self, centroids: NDArray[Any] | None, iterations: int) -> NDArray[np.float32]:
        self._options.max_iter = iterations
        start = None if centroids is None else from_array(centroids)
        outcome = _native.fit(self._rows, self._weights, start, self._options, [self.statistics])
        warn_of(outcome[5], stacklevel=5)
        return outcome[0].centroids().astype(np.float32, copy=False)


def _weighed_by_length(
    x: NDArray[Any], weights: NDArray[np.float64] | None
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """FAISS sums rows as they are. The cosine metric sums directions, which these weights undo."""
    lengths = lengths_of(x)
    for row in np.flatnonzero(~np.isfinite(lengths))[:1]:
        raise BadInput(f"row {row} (counted from 0) holds NaN or an infinity")
    weights = lengths if weights is None else weights * lengths
    # Rows of zeros add nothing to a sum, and have no direction.
    return (x, weights) if lengths.all() else (x[lengths > 0], weights[lengths > 0])


class Kmeans:
    """k-means with the interface of `faiss.Kmeans`.

    Parameters
    ----------
    d : int
        The number of features.
    k : int
        The number of centroids.
    gpu : bool or int, default=False
        True or -1 takes every GPU, and a number that many. With none, the CPU does the work.
    **kwargs
        The fields of `ClusteringParameters`, which `cp` then holds.

    Attributes
    ----------
    centroids : float32 ndarray of shape (k, d)
    obj : ndarray
        For each iteration, the training rows' summed squared distances, or with `spherical` their
        summed inner products. Unlike FAISS's, it counts `weights`.
    iteration_stats : list of dict
        With "obj", "time", "time_search" (the same here), "imbalance_factor" and "nsplit".
    index : IndexFlatL2, or with `spherical` IndexFlatIP
        Holds the centroids.
    """

    centroids: NDArray[np.float32] | None
    obj: NDArray[np.float64] | None
    iteration_stats: list[dict[str, float]] | None

    def __init__(self, d: int, k: int, *, gpu: bool | int = False, **kwargs: Any) -> None:
        for name in sorted(kwargs.keys() - {field.name for field in fields(ClusteringParameters)}):
            raise AttributeError(f"Kmeans has no parameter {name!r}")
        self.d = d
        self.gpu = get_num_gpus() if gpu in (True, -1) else gpu
        self.cp = ClusteringParameters(**kwargs)
        self.reset(k)
        self.set_index()

    def set_index(self) -> None:
        kind = IndexFlatIP if self.cp.spherical else IndexFlatL2
        self.index = kind(self.d, device=self._device())

    def reset(self, k: int | None = None) -> None:
        """Forget the result, and take another k if one is given."""
        if k is not None:
            self.k = int(k)
        self.centroids = self.obj = self.iteration_stats = None

    def train(
        self,
        x: ArrayLike,
        weights: ArrayLike | None = None,
        init_centroids: ArrayLike | None = None,
    ) -> float:
        """Cluster the rows of `x`, and return the last objective.

        `init_centroids` may have fewer than k rows. The rest are then seeded.
        """
        x, cp = as_vectors("x", x, self.d), self.cp
        given = (
            None if init_centroids is None else as_vectors("init_centroids", init_centroids, self.d)
        )
        if given is not None and len(given) > self.k:
            raise InvalidArgument(f"there are {len(given)} init_centroids, but k is {self.k}")
        if cp.spherical and cp.int_centroids:
            refuse("int_centroids", True, "False with spherical, whose centroids have length 1")
        training = _Training(self, x, as_weights(weights, len(x)))
        if len(x) < (advised := self.k * cp.min_points_per_centroid):
            message = f"clustering {len(x)} points to {self.k} centroids; {advised} are advised"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

        seed = whole_number("seed", cp.seed, -(2**63), 2**63 - 1)
        seed = seed if seed >= 0 else int(np.random.default_rng().integers(2**32))
        entries, starts = training.statistics.entries, []
        for redo in range(whole_number("nredo", cp.nredo)):
            centroids = training.start(seed + redo, given)
            objective = entries[-1]["obj"] if entries else 0.0
            starts.append((objective, len(entries), centroids))
            starts = [(max if cp.spherical else min)(starts, key=lambda start: start[0])]
        # As in FAISS, the statistics run through all starts up to the best.
        ((objective, count, self.centroids),) = starts
        self.iteration_stats = entries[:count]
        self.obj = np.array([entry["obj"] for entry in self.iteration_stats])
        self.index.reset()
        self.index.add(self.centroids)
        return objective

    def assign(self, x: ArrayLike) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Each row's squared distance or inner product, and its centroid."""
        if self.centroids is None:
            raise InvalidArgument("there are no centroids; call train before assign")
        self.index.reset()
        self.index.add(self.centroids)
        scores, labels = self.index.search(x, 1)
        return scores.ravel(), labels.ravel()

    def _device(self) -> str:
        wanted = whole_number("gpu", int(self.gpu), least=0)
        ordinals = _native.usable_gpus()[:wanted] if wanted else []
        return "cuda:" + ",".join(map(str, ordinals)) if ordinals else "cpu"
