"""Checks the estimator's parameters and puts them in the library's terms."""

from __future__ import annotations

import os
import re
from datetime import timedelta
from numbers import Integral, Real
from typing import TYPE_CHECKING, NoReturn

import numpy as np
from sklearn.utils import check_random_state

from ._errors import InvalidArgument
from ._events import Callback, Verbose
from ._native import Algorithm, Execution, Init, Metric, Options

if TYPE_CHECKING:
    from ._estimator import KMeans

_INITS = {"auto": Init.automatic, "k-means++": Init.kmeans_plus_plus, "random": Init.random}
_ALGORITHMS = {**Algorithm.__members__, "elkan": Algorithm.lloyd}
_SIZE = re.compile(r"(\d+\.?\d*) *(?:([kmgt])(ib|b)?|b)?", re.IGNORECASE)


def _refuse(name: str, value: object, expected: str) -> NoReturn:
    raise InvalidArgument(f"The {name!r} parameter of KMeans must be {expected}. Got {value!r}.")


def _count(name: str, value: object, least: int = 1, most: int = 2**31 - 1) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        _refuse(name, value, f"an int from {least} to {most}")
    return int(value)


def _size(name: str, value: object) -> int:
    """Bytes, with 0 for no budget. Units are those of kmeans-cli."""
    if value is None:
        return 0
    size = float(value) if isinstance(value, Real) else 0.0
    if isinstance(value, str) and (match := _SIZE.fullmatch(value.strip())):
        number, prefix, suffix = (part.lower() for part in match.groups(""))
        base = 1000 if suffix == "b" else 1024
        size = float(number) * base ** ("kmgt".index(prefix) + 1 if prefix else 0)
    if not 1 <= size <= 2**58:
        _refuse(name, value, "None, or a size above 0 such as 123456, '512MiB' or '2GB'")
    return int(size)


def _threads(value: object) -> int:
    if value is not None:
        return _count("n_threads", value)
    # joblib shares the cores among its workers through this variable.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else 0


def _seed(estimator: KMeans) -> int:
    state = estimator.random_state
    if isinstance(state, Integral):
        return _count("random_state", state, 0, 2**64 - 1)
    if state is None and estimator.checkpoint_dir is not None:
        return 0  # A resumed fit must ask for the seed of the first.
    if isinstance(state, np.random.Generator):
        return int(state.integers(2**32))
    return int(check_random_state(state).randint(2**32, dtype=np.int64))


def _interval(value: object) -> tuple[int, int]:
    """Iterations and milliseconds between checkpoints."""
    if value is None:
        value = timedelta(minutes=10)
    if isinstance(value, timedelta) and value >= timedelta(milliseconds=1):
        return 0, value // timedelta(milliseconds=1)
    if not isinstance(value, Integral):
        _refuse("checkpoint_every", value, "a number of iterations, a timedelta or None")
    return _count("checkpoint_every", value, 0), 0


def execution_of(estimator: KMeans) -> Execution:
    return Execution(
        str(estimator.device),
        _threads(estimator.n_threads),
        _size("device_memory", estimator.device_memory),
        _size("host_memory", estimator.host_memory),
        estimator.spill_dir,
        None if estimator.gpu_method is None else str(estimator.gpu_method),
    )


def _choose_method(estimator: KMeans, options: Options) -> None:
    if str(estimator.algorithm) not in _ALGORITHMS:
        expected = "'lloyd', 'elkan', 'minibatch', 'hierarchical' or 'auto'"
        _refuse("algorithm", estimator.algorithm, expected)
    options.algorithm = _ALGORITHMS[estimator.algorithm]
    options.metric = metric_of(estimator)
    if estimator.batch_size is not None:
        options.batch_size = _count("batch_size", estimator.batch_size, most=2**40)
    if estimator.sample is not None:
        options.sample = _count("sample", estimator.sample, most=2**40)
    refine: object = estimator.refine
    if not isinstance(refine, bool | np.bool_):
        _refuse("refine", refine, "True or False")
    options.refine = bool(refine)


def metric_of(estimator: KMeans) -> Metric:
    if str(estimator.metric) not in Metric.__members__:
        _refuse("metric", estimator.metric, "'euclidean' or 'cosine'")
    return Metric[estimator.metric]


def options_of(estimator: KMeans) -> Options:
    options = Options()
    options.k = _count("n_clusters", estimator.n_clusters)
    options.max_iter = _count("max_iter", estimator.max_iter)
    tol: object = estimator.tol
    if not (isinstance(tol, Real) and 0 <= float(tol) < np.inf):
        _refuse("tol", tol, "a float of 0 or more")
    options.tol = float(tol)
    _choose_method(estimator, options)

    init = estimator.init
    if isinstance(init, str):
        if init not in _INITS:
            _refuse("init", init, "'auto', 'k-means++', 'random', an array or a callable")
        options.init = _INITS[init]
    if isinstance(estimator.n_init, str) and estimator.n_init == "auto":
        options.n_init = 10 if callable(init) or options.init is Init.random else 0
    else:
        options.n_init = _count("n_init", estimator.n_init)

    if estimator.checkpoint_dir is not None:
        if callable(init) and options.n_init > 1:
            _refuse("n_init", estimator.n_init, "1 to checkpoint a fit whose init is a callable")
        iterations, milliseconds = _interval(estimator.checkpoint_every)
        reuse = bool(estimator.resume), bool(estimator.overwrite)
        options.set_checkpoints(estimator.checkpoint_dir, iterations, milliseconds, *reuse)
    elif estimator.resume:
        _refuse("checkpoint_dir", None, "a folder when resume is True")
    options.seed = _seed(estimator)
    options.execution = execution_of(estimator)
    return options


def callbacks_of(estimator: KMeans) -> list[Callback]:
    given = estimator.callbacks
    callbacks = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    checked = [callback for callback in callbacks if isinstance(callback, Callback)]
    if len(checked) != len(callbacks):
        _refuse("callbacks", given, "a list of tilemeans.Callback")
    return [*checked, Verbose()] if estimator.verbose else checked
