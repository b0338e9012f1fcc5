"""The stand-in for scikit-learn's KMeans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from os import PathLike
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._base import BaseKMeans
from ._events import Callback
from ._native import Options
from ._parameters import choose_method, options_of

_Path = str | PathLike[str]


class KMeans(BaseKMeans):
    """Exact k-means that finishes in any memory, with the interface of scikit-learn's KMeans.

    X may be an array on the host or a GPU, a sparse matrix, a table, a column of lists, an HDF5 or
    Zarr array, or a path. The result is the same for any `device`, `n_threads` and budgets.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"auto", "k-means++", "random"}, array or callable, default="auto"
        "auto" is greedy k-means++ in batches: its quality, in far fewer passes.
    n_init : "auto" or int, default="auto"
        "auto" is 10 for "random" or a callable, and otherwise 1. A small job with the default
        `init` gets several starts, and the best is refined.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop at a summed squared shift of this times the mean column variance. Where outliers
        inflate that variance, go on until the inertia has settled too.
    verbose : int, default=0
        If true, print a line for each iteration and each fallback.
    random_state : int, RandomState, Generator or None, default=None
        An int is the seed that kmeans-cli and C++ take. With `checkpoint_dir`, None is 0.
    copy_x : bool, default=True
        Has no effect: X is never changed.
    algorithm : {"lloyd", "elkan", "minibatch", "hierarchical", "auto", "optimal"}, default="lloyd"
        "elkan" is "lloyd": pruning is chosen by shape. The next two need fewer passes at large k.
        "auto" takes "minibatch" for the shapes on which that wins. "optimal" finds the least
        inertia there is, for one feature.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" scales rows and centres to length 1.
    batch_size : int or None, default=None
        Rows in a batch of "minibatch", roughly. None chooses from the rows and `n_clusters`.
    sample : int or None, default=None
        Train on this many rows, drawn by `random_state`. Every row still gets a label.
    refine : bool, default=False
        Afterwards move centres from where they are least useful, while that lowers the inertia.
    size_min, size_max : int or None, default=None
        The fewest and the most rows of a cluster in `labels_`. `predict` still gives the nearest.
    device : {"auto", "cpu", "cuda", "cuda:N", "cuda:all"}, default="auto"
        "auto" takes a GPU if one works, and may finish on the CPU.
    gpu_method : str or None, default=None
        How a GPU assigns rows: "fused", "fused-int8", "fused-prefix", "cublas", "cublas-int8",
        "direct" or "boxes". None times them in a long fit. All give the same result.
    n_threads : int or None, default=None
        None follows OMP_NUM_THREADS, or else the CPU affinity and quota.
    device_memory, host_memory : int, str or None, default=None
        Budgets, in bytes or as "512MiB". X itself does not count. None is what is free.
    spill_dir : path or None, default=None
        For per-row state that exceeds `host_memory`. None is $TMPDIR if that is on a disk, or else
        /var/tmp. A folder in memory counts against `host_memory`.
    callbacks : list of Callback or None, default=None
    checkpoint_dir : path or None, default=None
        Where to save the fit's state now and then, on Ctrl-C and at the end.
    checkpoint_every : int, timedelta or None, default=None
        Iterations or time between checkpoints. None is ten minutes.
    resume : bool, default=False
        Go on from `checkpoint_dir`, if it holds a checkpoint.
    overwrite : bool, default=False
        Replace another fit's checkpoints in `checkpoint_dir`, which are otherwise an error.
    output_type : {"numpy", "input"}, default="numpy"
        With "input", a PyTorch, CuPy or other DLPack array gets its labels and distances as arrays
        of its own library, on its own device. `cluster_centers_` is always NumPy's.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
    n_iter_ : int
    algorithm_ : str
        The one that ran: "lloyd", "minibatch", "hierarchical" or "optimal".
    imbalance_ : float
        `n_clusters` times the sum of the clusters' squared shares of the rows; 1 is even.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X's columns have names that are all strings.
    report_ : Report
        The plan, timings, peak memory and fallbacks of the fit.
    """

    # For pickles that lack them.
    size_min: int | None = None
    size_max: int | None = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "auto",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        copy_x: bool = True,
        algorithm: Literal[
            "lloyd", "elkan", "minibatch", "hierarchical", "auto", "optimal"
        ] = "lloyd",
        metric: Literal["euclidean", "cosine"] = "euclidean",
        batch_size: int | None = None,
        sample: int | None = None,
        refine: bool = False,
        size_min: int | None = None,
        size_max: int | None = None,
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
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.batch_size = batch_size
        self.sample = sample
        self.refine = refine
        self.size_min = size_min
        self.size_max = size_max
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
        options = options_of(self, random_starts=10)
        choose_method(self, options)
        return options
