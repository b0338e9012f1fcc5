"""The stand-in for scikit-learn's MiniBatchKMeans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from os import PathLike
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._base import BaseKMeans
from ._events import Callback
from ._native import Algorithm, Options
from ._parameters import flag, not_negative, options_of, whole_number

_Path = str | PathLike[str]


class MiniBatchKMeans(BaseKMeans):
    """Mini-batch k-means, with the interface of scikit-learn's MiniBatchKMeans.

    The method is that of `KMeans(algorithm="minibatch")`, so some of scikit-learn's parameters have
    nothing to steer. They are checked and kept.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"auto", "k-means++", "random"}, array or callable, default="auto"
    max_iter : int, default=100
        The most passes over the rows.
    batch_size : int, default=1024
        A pass is dealt into n_samples // batch_size batches, or fewer if weights are uneven.
        With under two, the fit is Lloyd's.
    verbose : int, default=0
        If true, print a line for each pass.
    compute_labels : bool, default=True
        If false there is no `labels_`. `inertia_` is exact either way.
    random_state : int, RandomState, Generator or None, default=None
    tol : float, default=0.0
    max_no_improvement : int or None, default=10
        With `tol` 0 and None here, all `max_iter` passes run. Otherwise the fit stops once a pass
        takes no more than 1% off the inertia. The two numbers have no other effect.
    init_size : int or None, default=None
        Has no effect: seeds come from max(3 * n_clusters, 8192) rows.
    n_init : "auto" or int, default="auto"
        "auto" is 3 for "random" or a callable, and otherwise 1. Each start is fitted to the end.
    reassignment_ratio : float, default=0.01
        Has no effect: starved clusters are revived by a rule of their own.
    metric, device, gpu_method, n_threads, device_memory, host_memory, spill_dir, callbacks, \
checkpoint_dir, checkpoint_every, resume, overwrite, output_type
        As for `KMeans`.

    Attributes
    ----------
    n_steps_ : int
        `n_iter_` times n_samples // batch_size, and one more for each `partial_fit` since.

    The others are those of `KMeans`.
    """

    batch_size: int
    n_steps_: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "auto",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | Literal["auto"] = "auto",
        reassignment_ratio: float = 0.01,
        metric: Literal["euclidean", "cosine"] = "euclidean",
        device: str = "auto",
        gpu_method: str | None = None,
        n_threads: int | None = None,
        device_memory: int | str | None = None,
        host_memory: int | str | None = None,
        spill_dir: _Path | None = None,
        callbacks: Sequence[Callback] | None = None,
        checkpoint_dir: _Path | None = None,
        checkpoint_every: int | timedelta | None = None,
        resume: bool = False,
        overwrite: bool = False,
        output_type: Literal["numpy", "input"] = "numpy",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric
        self.device = device
        self.gpu_method = gpu_method
        self.n_threads = n_threads
        self.device_memory = device_memory
        self.host_memory = host_memory
        self.spill_dir = spill_dir
        self.callbacks = callbacks
        self.checkpoint_dir = checkpoint_dir
        self.checkpoint_every = checkpoint_every
        self.resume = resume
        self.overwrite = overwrite
        self.output_type = output_type

    def _options(self) -> Options:
        whole_number("batch_size", self.batch_size, most=2**40)
        not_negative("reassignment_ratio", self.reassignment_ratio)
        if self.init_size is not None:
            whole_number("init_size", self.init_size, most=2**40)
        if self.max_no_improvement is not None:
            whole_number("max_no_improvement", self.max_no_improvement, least=0)
        options = options_of(self, random_starts=3)
        options.algorithm = Algorithm.minibatch
        options.labels = flag("compute_labels", self.compute_labels)
        # scikit-learn's `tol` bounds the shift of one batch, which the library's does not.
        stops_early = options.tol > 0 or self.max_no_improvement is not None
        options.tol = Options().tol if stops_early else 0
        return options

    def _count_steps(self, rows: int | None) -> None:
        if rows is None:
            self.n_steps_ = getattr(self, "n_steps_", 0) + 1
        else:
            self.n_steps_ = self.n_iter_ * max(1, rows // int(self.batch_size))
