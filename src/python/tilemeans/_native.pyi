import enum
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, overload

import numpy as np
from numpy.typing import NDArray

from ._events import Report

class DataType(enum.Enum):
    float32 = 0
    float64 = 1
    float16 = 2
    int8 = 3
    uint8 = 4
    bfloat16 = 5

class Rows:
    names: list[str]
    @overload
    def __init__(self, matrix: object, /) -> None: ...
    @overload
    def __init__(self, columns: list[list[NDArray[Any]]], as_float32: bool, /) -> None: ...
    @overload
    def __init__(
        self,
        read: Callable[[int, int], NDArray[np.uint8]],
        rows: int,
        features: int,
        type: DataType,
        /,
    ) -> None: ...
    @staticmethod
    def of_bfloat16(bits: NDArray[np.uint16], /) -> Rows: ...
    @staticmethod
    def of_sparse(
        values: NDArray[Any], columns: NDArray[Any], row_starts: NDArray[Any], features: int, /
    ) -> Rows: ...
    @property
    def is_sparse(self) -> bool: ...
    @property
    def count(self) -> int: ...
    @property
    def features(self) -> int: ...
    @property
    def dtype(self) -> str: ...

class Execution:
    def __init__(
        self,
        device: str,
        threads: int,
        device_memory: int,
        host_memory: int,
        spill_dir: str | PathLike[str] | None,
        gpu_method: str | None,
    ) -> None: ...

class Init(enum.Enum):
    automatic = 0
    kmeans_plus_plus = 1
    random = 2

class Metric(enum.Enum):
    euclidean = 0
    cosine = 1

class Algorithm(enum.Enum):
    lloyd = 0
    minibatch = 1
    hierarchical = 2
    auto = 3
    optimal = 4

class Options:
    k: int
    init: Init
    n_init: int
    max_iter: int
    tol: float
    seed: int
    columns: list[str]
    metric: Metric
    algorithm: Algorithm
    batch_size: int
    sample: int
    refine: bool
    size_min: int
    size_max: int
    labels: bool
    inertia: bool
    execution: Execution
    def set_device_labels(self, labels: object) -> None: ...
    def set_checkpoints(
        self,
        directory: str | PathLike[str],
        iterations: int,
        milliseconds: int,
        resume: bool,
        overwrite: bool,
        /,
    ) -> None: ...

class Model:
    @staticmethod
    def from_centroids(
        centroids: Rows, columns: list[str], metric: Metric, weights: list[float], /
    ) -> Model: ...
    @staticmethod
    def load(file: str | PathLike[str], /) -> Model: ...
    def save(self, file: str | PathLike[str], overwrite: bool, /) -> None: ...
    def centroids(self) -> NDArray[np.floating[Any]]: ...
    @property
    def columns(self) -> list[str]: ...
    @property
    def metric(self) -> Metric: ...
    @property
    def weights(self) -> list[float]: ...
    @property
    def standardized(self) -> bool: ...
    def predict(self, rows: Rows, execution: Execution, out: NDArray[np.int32]) -> Report: ...
    def nearest(
        self,
        rows: Rows,
        execution: Execution,
        distances: NDArray[np.floating[Any]],
        labels: NDArray[np.int32],
    ) -> Report: ...
    def transform(
        self, rows: Rows, execution: Execution, out: NDArray[np.floating[Any]]
    ) -> Report: ...
    def score(
        self, rows: Rows, weights: NDArray[np.float64] | None, execution: Execution
    ) -> float: ...

class QuantizerOptions:
    n_codes: int
    algorithm: Algorithm
    max_iter: int
    sample: int
    seed: int
    execution: Execution

class Quantizer:
    @property
    def features(self) -> int: ...
    @property
    def n_codebooks(self) -> int: ...
    @property
    def n_codes(self) -> int: ...
    def codebooks(self) -> NDArray[np.floating[Any]]: ...
    def encode(self, rows: Rows, execution: Execution, /) -> NDArray[np.unsignedinteger[Any]]: ...
    def decode(self, codes: NDArray[Any]) -> NDArray[np.floating[Any]]: ...
    def save(self, file: str | PathLike[str], overwrite: bool, /) -> None: ...

class ProductQuantizer(Quantizer):
    @staticmethod
    def fit(
        rows: Rows, weights: NDArray[np.float64] | None, codebooks: int, options: QuantizerOptions
    ) -> Quantizer: ...
    @staticmethod
    def load(file: str | PathLike[str], /) -> Quantizer: ...

class ResidualQuantizer(Quantizer):
    @staticmethod
    def fit(
        rows: Rows, weights: NDArray[np.float64] | None, codebooks: int, options: QuantizerOptions
    ) -> Quantizer: ...
    @staticmethod
    def load(file: str | PathLike[str], /) -> Quantizer: ...

class Predictor:
    def __init__(self, model: Model, /) -> None: ...
    def predict(self, rows: Rows, out: NDArray[np.int32]) -> None: ...

class ReportCallback:
    default_filename: ClassVar[str]
    def __init__(
        self,
        report: Callable[[dict[str, float], Path | None], None],
        metrics: list[tuple[str, str]],
        frequency: int,
        checkpoint_at_end: bool,
        filename: str,
        rank: int,
        /,
    ) -> None: ...

class Reduction(enum.Enum):
    sum = 0
    bit_or = 1
    signed_max = 2

class Group:
    def __init__(
        self, all_reduce: Callable[[NDArray[np.int64], Reduction], None], rank: int, count: int, /
    ) -> None: ...
    def check(self) -> None: ...
    def sum(self, value: int, /) -> int: ...
    def announce_failure(self, kind: str, message: str, /) -> None: ...
    def cancel(self) -> None: ...

def fit(
    rows: Rows,
    weights: NDArray[np.float64] | None,
    start: Rows | None,
    options: Options,
    callbacks: list[object],
    group: Group | None = None,
) -> tuple[Model, NDArray[np.int32], float, int, float, Report, Algorithm, bool]: ...
def fit_many(
    problems: list[Rows],
    weights: list[NDArray[np.float64] | None],
    start: Rows | None,
    options: Options,
) -> list[tuple[NDArray[np.floating[Any]], NDArray[np.int32], float, int, list[str]]]: ...
def partial_fit(
    rows: Rows,
    weights: NDArray[np.float64] | None,
    start: Rows | None,
    options: Options,
    callbacks: list[object],
    model: Model | None,
) -> tuple[Model, NDArray[np.int32], float, int, float, Report, Algorithm, bool]: ...
def classify_error(message: str, /) -> str: ...
def spills_to_memory(folder: str | PathLike[str], /) -> bool: ...
def usable_gpus() -> list[int]: ...
def version() -> str: ...
