"""What the scikit-learn estimators share: all but their parameters."""

from __future__ import annotations

import logging
import warnings
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from numbers import Integral
from os import PathLike
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from . import _native, _serving
from ._data import as_rows, as_weights, check_features, for_callable_init
from ._dlpack import Destination
from ._errors import BadInput, InvalidArgument
from ._events import Callback, Report
from ._group import Workers
from ._parameters import callbacks_of, execution_of, metric_of, whole_number

_Self = TypeVar("_Self", bound="BaseKMeans")
_Path = str | PathLike[str]
# Annotations describe the default `output_type`.
_Take = Callable[[NDArray[Any]], NDArray[Any]]
_Outcome = tuple[
    _native.Model, NDArray[np.int32], float, int, float, Report, _native.Algorithm, bool
]


@dataclass
class _Job:
    """The checked arguments of `fit` or `partial_fit`."""

    options: _native.Options
    callbacks: list[Callback]
    rows: _native.Rows
    weights: NDArray[np.float64] | None
    destination: Destination
    # Those of all workers; None for a batch of a stream.
    total_rows: int | None

    def native_callbacks(self, workers: Workers | None = None) -> list[object]:
        return [callback._for_native(workers) for callback in self.callbacks]


def warn_of(report: Report, stacklevel: int = 3) -> None:
    for message in report.warnings:
        category = ConvergenceWarning if "distinct" in message else RuntimeWarning
        warnings.warn(message, category, stacklevel=stacklevel)


@cache  # Once for the process.
def _suggest_auto() -> None:
    logging.getLogger("tilemeans").warning(
        'tilemeans: on data of this shape, algorithm="auto" is usually quicker, and as good.'
    )


def _dense(centers: Any) -> Any:
    """Rows that were picked from a sparse X are sparse too."""
    return centers.toarray() if issparse(centers) else centers


def _agree(workers: Workers, options: _native.Options, draws_seed: bool) -> None:
    """On what the library cannot compare: the columns' names, and a seed that is left to chance."""
    seed = workers.from_rank_zero(options.seed)
    if draws_seed:
        options.seed = seed
    names = zlib.crc32(repr(options.columns).encode()) if options.columns else 0
    expected = workers.from_rank_zero(names)
    with workers.sharing_errors():
        if names and expected and names != expected:
            raise BadInput("the columns have other names than on rank 0, or come in another order")


class BaseKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    n_clusters: int
    init: str | ArrayLike | Callable[..., ArrayLike]
    n_init: int | Literal["auto"]
    max_iter: int
    tol: float
    verbose: int
    random_state: int | np.random.RandomState | np.random.Generator | None
    metric: Literal["euclidean", "cosine"]
    batch_size: int | None
    device: str
    n_threads: int | None
    device_memory: int | str | None
    host_memory: int | str | None
    spill_dir: _Path | None
    callbacks: Sequence[Callback] | None
    checkpoint_dir: _Path | None
    checkpoint_every: int | timedelta | None
    resume: bool
    # These have values for pickles that lack them.
    overwrite: bool = False
    gpu_method: str | None = None
    output_type: Literal["numpy", "input"] = "numpy"

    cluster_centers_: NDArray[np.floating[Any]]
    labels_: NDArray[np.int32]
    inertia_: float
    n_iter_: int
    algorithm_: str
    imbalance_: float
    n_features_in_: int
    feature_names_in_: NDArray[np.object_]
    report_: Report

    def fit(
        self: _Self,
        X: Any,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        group: Any = None,
    ) -> _Self:
        """Cluster the rows of X. If it fails or is interrupted, an earlier fit stays as it was.

        With `group`, an mpi4py communicator or a torch.distributed group, each of its workers calls
        this with its own rows. All get the fit of those rows laid end to end in rank order, but
        only the `labels_` of their own. An error on one worker is raised on all.
        """
        if group is not None:
            self._take(*self._fit_together(X, sample_weight, Workers(group)))
            return self
        job = self._job(X, sample_weight)
        self._check_enough_rows(job)
        features = self._describe(X, job)
        fits = (
            _native.fit(job.rows, job.weights, start, job.options, job.native_callbacks())
            for start in self._starts(X, job)
        )
        self._take(min(fits, key=lambda outcome: outcome[2]), features, job)
        return self

    def partial_fit(
        self: _Self, X: Any, y: object = None, sample_weight: ArrayLike | None = None
    ) -> _Self:
        """Move the centres by one mini-batch; the first also seeds them, unless they are fitted.

        `labels_` and `inertia_` are then those of this batch. Centres that were replaced in
        `cluster_centers_` start with no weight. `n_clusters` and `metric` cannot change.
        """
        job = self._job(X, sample_weight)
        options, rows, job.total_rows = job.options, job.rows, None
        model, start = None, None
        if hasattr(self, "cluster_centers_"):
            check_features(self, X, rows, reset=False)
            features = {key: value for key, value in vars(self).items() if key.endswith("_in_")}
            model = self._model(self._known_weights())
            if model.metric is not options.metric:
                raise InvalidArgument(
                    f"metric is {self.metric!r}, but the centres were fitted with "
                    f"{model.metric.name!r}; set it back, or call fit to start again"
                )
        else:
            self._check_enough_rows(job)
            features = self._describe(X, job)
            start = next(self._starts(X, job))
        natives = job.native_callbacks()
        outcome = _native.partial_fit(rows, job.weights, start, options, natives, model)
        self._take(outcome, features, job)
        return self

    def fit_predict(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None, *, group: Any = None
    ) -> NDArray[np.int32]:
        """Fit, and return each row's cluster."""
        self._fit_with(X, sample_weight, group)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(
        self, X: Any, y: object = None, sample_weight: ArrayLike | None = None, *, group: Any = None
    ) -> NDArray[np.floating[Any]]:
        """Fit, and return the distance from each row to each centre."""
        self._fit_with(X, sample_weight, group)
        return self.transform(X)

    def predict(self, X: Any) -> NDArray[np.int32]:
        """Each row's nearest centre; ties go to the lowest index."""
        check_is_fitted(self, "cluster_centers_")
        rows, execution = self._checked_rows(X), execution_of(self)
        take: _Take = Destination(self.output_type, X).take
        centers: object = self.cluster_centers_
        if (
            type(centers) is np.ndarray
            and centers.ndim == 2
            and centers.dtype.kind == "f"
            and self.device in ("auto", "cpu")
            and self.host_memory is None
            and _serving.is_small(rows, len(centers))
        ):
            traits = (
                getattr(self, "_metric", self.metric),
                getattr(self, "_standardized", None),
                tuple(getattr(self, "feature_names_in_", ())),
            )
            return take(_serving.predict(self, centers, traits, self._model, rows))
        labels = np.empty(rows.count, np.int32)
        warn_of(self._model().predict(rows, execution, labels))
        return take(labels)

    def nearest(self, X: Any, n: int) -> tuple[NDArray[np.floating[Any]], NDArray[np.int32]]:
        """The distances, not squared, and the labels of each row's `n` nearest centres.

        Both are rows x `n`, with the nearest first. Ties go to the lowest index.
        """
        model, rows = self._model(), self._checked_rows(X)
        centers = np.asarray(self.cluster_centers_)
        take: _Take = Destination(self.output_type, X).take
        shape = rows.count, whole_number("n", n, most=len(centers))
        distances = np.empty(shape, np.result_type(rows.dtype, centers))
        labels = np.empty(shape, np.int32)
        warn_of(model.nearest(rows, execution_of(self), distances, labels))
        return take(distances), take(labels)

    def transform(self, X: Any) -> NDArray[np.floating[Any]]:
        """The distance, not squared, from each row to each centre."""
        model, rows = self._model(), self._checked_rows(X)
        centers = np.asarray(self.cluster_centers_)
        take: _Take = Destination(self.output_type, X).take
        distances = np.empty((rows.count, len(centers)), np.result_type(rows.dtype, centers))
        warn_of(model.transform(rows, execution_of(self), distances))
        return take(distances)

    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of X, so that higher is better."""
        model, rows = self._model(), self._checked_rows(X)
        return model.score(rows, as_weights(sample_weight, rows.count), execution_of(self))

    def save(self, file: _Path, *, overwrite: bool = False) -> None:
        """Write the model as a safetensors file, which kmeans-cli and C++ read too.

        An existing file that is no model is replaced only with `overwrite`.
        """
        check_is_fitted(self, "cluster_centers_")
        self._model(self._known_weights()).save(file, bool(overwrite))

    @classmethod
    def load(cls: type[_Self], file: _Path, **parameters: Any) -> _Self:
        """An estimator that predicts with a saved model; it has no `labels_` or `inertia_`."""
        model = _native.Model.load(file)
        estimator = cls(**parameters)
        estimator._adopt(model)
        estimator.metric = "cosine" if model.metric is _native.Metric.cosine else "euclidean"
        estimator.n_clusters, estimator.n_features_in_ = estimator.cluster_centers_.shape
        # kmeans-cli numbers the columns of a file that has no header.
        if model.columns != [str(i) for i in range(len(model.columns))]:
            estimator.feature_names_in_ = np.array(model.columns, dtype=object)
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _options(self) -> _native.Options:
        raise NotImplementedError

    def _count_steps(self, rows: int | None) -> None:
        """After a fit of so many rows, or with None after a batch of a stream."""

    def _fit_with(self, X: Any, sample_weight: ArrayLike | None, group: Any) -> None:
        # A subclass's `fit` may know of no group.
        self.fit(X, sample_weight=sample_weight, **({} if group is None else {"group": group}))

    def _job(self, X: Any, sample_weight: ArrayLike | None, *, is_shared: bool = False) -> _Job:
        options, callbacks = self._options(), callbacks_of(self)
        destination = Destination(self.output_type, X)
        rows = as_rows(X, self.spill_dir, may_be_empty=is_shared)
        destination.receive_labels(options, rows.count)
        weights = as_weights(sample_weight, rows.count)
        return _Job(options, callbacks, rows, weights, destination, rows.count)

    def _fit_together(
        self, X: Any, sample_weight: ArrayLike | None, workers: Workers
    ) -> tuple[_Outcome, dict[str, Any], _Job]:
        with workers.sharing_errors():
            if callable(self.init):
                raise InvalidArgument(
                    "a callable init would see only one worker's rows; pass its centres as init"
                )
            job = self._job(X, sample_weight, is_shared=True)
            features = self._describe(X, job)
            start, natives = next(self._starts(X, job)), job.native_callbacks(workers)
        with workers.deferring_ctrl_c():
            _agree(workers, job.options, draws_seed=not isinstance(self.random_state, Integral))
            job.total_rows = workers.sum(job.rows.count)
            outcome = _native.fit(
                job.rows, job.weights, start, job.options, natives, workers.native
            )
        return outcome, features, job

    def _check_enough_rows(self, job: _Job) -> None:
        if job.rows.count < job.options.k:
            raise InvalidArgument(
                f"n_samples={job.rows.count} should be >= n_clusters={job.options.k}."
            )

    def _describe(self, X: Any, job: _Job) -> dict[str, Any]:
        """Returns the attributes that describe X's features, for `_take`."""
        features = BaseEstimator()
        check_features(features, X, job.rows, reset=True)
        job.options.columns = list(getattr(features, "feature_names_in_", ()))
        return dict(vars(features))

    def _take(self, outcome: _Outcome, features: dict[str, Any], job: _Job) -> None:
        if job.options.labels:
            self.labels_ = job.destination.labels(outcome[1])
        else:
            self.__dict__.pop("labels_", None)
        self.inertia_, self.n_iter_, self.imbalance_ = outcome[2:5]
        self.report_, algorithm, suggests_auto = outcome[5:]
        self.algorithm_ = algorithm.name
        self._adopt(outcome[0])
        self.__dict__.update(features)
        self._count_steps(job.total_rows)
        warn_of(self.report_, stacklevel=4)
        if suggests_auto:
            _suggest_auto()
        for callback in job.callbacks:
            callback.on_end(self)

    def _adopt(self, model: _native.Model) -> None:
        self.__dict__.pop("feature_names_in_", None)
        self.cluster_centers_ = model.centroids()
        self._metric = model.metric.name
        self._weights = model.weights
        self._weighed_centers = model.centroids()
        self._standardized = model if model.standardized else None

    def _known_weights(self) -> list[float]:
        """The weight behind each centre: it follows one that was reordered, and is 0 if new."""
        weights: list[float] = getattr(self, "_weights", [])
        weighed = getattr(self, "_weighed_centers", self.cluster_centers_)
        if not weights or np.array_equal(weighed, self.cluster_centers_):
            return weights
        known: dict[bytes, float] = defaultdict(float)
        for center, weight in zip(np.asarray(weighed, np.float64), weights, strict=True):
            known[center.tobytes()] += weight
        return [known.pop(c.tobytes(), 0.0) for c in np.asarray(self.cluster_centers_, np.float64)]

    def _model(self, weights: Sequence[float] = ()) -> _native.Model:
        """Made from `cluster_centers_` each time, since users reorder or replace those."""
        check_is_fitted(self, "cluster_centers_")
        model: _native.Model | None = getattr(self, "_standardized", None)
        if model is None:
            names = list(getattr(self, "feature_names_in_", ()))
            metric = _native.Metric[self._metric] if hasattr(self, "_metric") else metric_of(self)
            return _native.Model.from_centroids(
                as_rows(self.cluster_centers_), names, metric, list(weights)
            )
        if not np.array_equal(model.centroids(), self.cluster_centers_):
            raise InvalidArgument("cluster_centers_ of a standardized model cannot be changed")
        return model

    def _checked_rows(self, X: Any) -> _native.Rows:
        rows = as_rows(X, self.spill_dir)
        check_features(self, X, rows, reset=False)
        return rows

    def _starts(self, X: Any, job: _Job) -> Iterator[_native.Rows | None]:
        """The given centroids for each call of the library; None leaves seeding to it."""
        init, options = self.init, job.options
        if isinstance(init, str):
            yield None
            return
        restarts, options.n_init = max(options.n_init, 1), 1
        starts: Iterator[ArrayLike]
        if callable(init):
            state = check_random_state(options.seed % 2**32)
            x = for_callable_init(X, job.rows)
            starts = (init(x, options.k, random_state=state) for _ in range(restarts))
        else:
            if restarts != 1:
                message = (
                    "Explicit initial center position passed: performing only one init "
                    f"instead of n_init={restarts}."
                )
                warnings.warn(message, RuntimeWarning, stacklevel=4)
            starts = iter([init])
        yield from (as_rows(_dense(start)) for start in starts)
