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
from ._native import Algorithm, Execution, Init, Metric, Options, QuantizerOptions

if TYPE_CHECKING:
    from ._base import BaseKMeans
    from ._estimator import KMeans
    from ._quantizers import _Quantizer

_INITS = {"auto": Init.automatic, "k-means++": Init.kmeans_plus_plus, "random": Init.random}
_ALGORITHMS = {**Algorithm.__members__, "elkan": Algorithm.lloyd}
_SIZE = re.compile(r"(\d+\.?\d*) *(?:([kmgt])(ib|b)?|b)?", re.IGNORECASE)


def refuse(name: str, value: object, expected: str) -> NoReturn:
    raise InvalidArgument(f"The {name!r} parameter must be {expected}. Got {value!r}.")


def whole_number(name: str, value: object, least: int = 1, most: int = 2**31 - 1) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        refuse(name, value, f"an int from {least} to {most}")
    return int(value)


def not_negative(name: str, value: object) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        refuse(name, value, "a float of 0 or more")
    return float(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        refuse(name, value, "True or False")
    return bool(value)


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
        refuse(name, value, "None, or a size above 0 such as 123456, '512MiB' or '2GB'")
    return int(size)


def _threads(value: object) -> int:
    if value is not None:
        return whole_number("n_threads", value)
    # joblib shares the cores among its workers through this variable.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else 0


def _seed(state: object) -> int:
    if isinstance(state, Integral):
        return whole_number("random_state", state, 0, 2**64 - 1)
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
        refuse("checkpoint_every", value, "a number of iterations, a timedelta or None")
    return whole_number("checkpoint_every", value, 0), 0


def execution_of(estimator: BaseKMeans | _Quantizer) -> Execution:
    return Execution(
        str(estimator.device),
        _threads(estimator.n_threads),
        _size("device_memory", estimator.device_memory),
        _size("host_memory", estimator.host_memory),
        estimator.spill_dir,
        None if estimator.gpu_method is None else str(estimator.gpu_method),
    )


def execution_on(device: str) -> Execution:
    """With everything else at its default."""
    return Execution(device, _threads(None), 0, 0, None, None)


def _algorithm(name: str) -> Algorithm:
    if str(name) not in _ALGORITHMS:
        refuse(
            "algorithm", name, "'lloyd', 'elkan', 'minibatch', 'hierarchical', 'auto' or 'optimal'"
        )
    return _ALGORITHMS[name]


def _row_count(name: str, value: object) -> int:
    """0 for None."""
    return 0 if value is None else whole_number(name, value, most=2**40)


def choose_method(estimator: KMeans, options: Options) -> None:
    options.algorithm = _algorithm(estimator.algorithm)
    options.sample = _row_count("sample", estimator.sample)
    options.size_min = _row_count("size_min", estimator.size_min)
    options.size_max = _row_count("size_max", estimator.size_max)
    options.refine = flag("refine", estimator.refine)


def metric_of(estimator: BaseKMeans) -> Metric:
    if str(estimator.metric) not in Metric.__members__:
        refuse("metric", estimator.metric, "'euclidean' or 'cosine'")
    return Metric[estimator.metric]


def options_of(estimator: BaseKMeans, random_starts: int) -> Options:
    """`random_starts` is what n_init="auto" means where starts differ widely."""
    options = Options()
    options.k = whole_number("n_clusters", estimator.n_clusters)
    options.max_iter = whole_number("max_iter", estimator.max_iter)
    options.tol = not_negative("tol", estimator.tol)
    options.metric = metric_of(estimator)
    options.batch_size = _row_count("batch_size", estimator.batch_size)

    init = estimator.init
    if isinstance(init, str):
        if init not in _INITS:
            refuse("init", init, "'auto', 'k-means++', 'random', an array or a callable")
        options.init = _INITS[init]
    if isinstance(estimator.n_init, str) and estimator.n_init == "auto":
        options.n_init = random_starts if callable(init) or options.init is Init.random else 0
    else:
        options.n_init = whole_number("n_init", estimator.n_init)

    if estimator.checkpoint_dir is not None:
        if callable(init) and options.n_init > 1:
            refuse("n_init", estimator.n_init, "1 to checkpoint a fit whose init is a callable")
        iterations, milliseconds = _interval(estimator.checkpoint_every)
        reuse = bool(estimator.resume), bool(estimator.overwrite)
        options.set_checkpoints(estimator.checkpoint_dir, iterations, milliseconds, *reuse)
    elif estimator.resume:
        refuse("checkpoint_dir", None, "a folder when resume is True")
    # A resumed fit must ask for the seed of the first.
    is_resumable = estimator.random_state is None and estimator.checkpoint_dir is not None
    options.seed = 0 if is_resumable else _seed(estimator.random_state)
    options.execution = execution_of(estimator)
    return options


def quantizer_options_of(quantizer: _Quantizer) -> QuantizerOptions:
    options = QuantizerOptions()
    options.n_codes = whole_number("n_codes", quantizer.n_codes)
    options.algorithm = _algorithm(quantizer.algorithm)
    if quantizer.max_iter is not None:
        options.max_iter = whole_number("max_iter", quantizer.max_iter)
    options.sample = _row_count("sample", quantizer.sample)
    options.seed = _seed(quantizer.random_state)
    options.execution = execution_of(quantizer)
    return options


def callbacks_of(estimator: BaseKMeans) -> list[Callback]:
    given = estimator.callbacks
    callbacks = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    checked = [callback for callback in callbacks if isinstance(callback, Callback)]
    if len(checked) != len(callbacks):
        refuse("callbacks", given, "a list of tilemeans.Callback")
    return [*checked, Verbose()] if estimator.verbose else checked
