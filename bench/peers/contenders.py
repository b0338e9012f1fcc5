"""How each library is asked for the same fit. Each imports its library, then returns the fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Task:
    k: int
    start: np.ndarray | None  # None leaves seeding and stopping to the library's defaults.
    iterations: int  # For a curve, the passes over the rows.
    threads: int


# Centroids, their labels, and the iterations run if the library tells.
Outcome = tuple[np.ndarray, np.ndarray, int | None]
Fit = Callable[[np.ndarray, Task], Outcome]


def _estimator(make: Callable[..., Any], x: np.ndarray, task: Task) -> Outcome:
    given = {"init": task.start, "n_init": 1, "max_iter": task.iterations, "tol": 0}
    fitted = make(task.k, random_state=0, **({} if task.start is None else given)).fit(x)
    return fitted.cluster_centers_, fitted.labels_, int(fitted.n_iter_)


def _tilemeans(device: str) -> Fit:
    from tilemeans import KMeans

    return lambda x, task: _estimator(
        partial(KMeans, device=device, n_threads=task.threads), x, task
    )


def _sklearn(algorithm: str) -> Fit:
    from sklearn.cluster import KMeans

    return partial(_estimator, partial(KMeans, algorithm=algorithm))


def _intelex() -> Fit:
    import daal4py
    from sklearnex.cluster import KMeans

    def fit(x: np.ndarray, task: Task) -> Outcome:
        daal4py.daalinit(task.threads)
        return _estimator(KMeans, x, task)

    return fit


def _faiss() -> Fit:
    import faiss

    def fit(x: np.ndarray, task: Task) -> Outcome:
        faiss.omp_set_num_threads(task.threads)
        given = {} if task.start is None else {"niter": task.iterations}
        means = faiss.Kmeans(
            x.shape[1], task.k, min_points_per_centroid=1, max_points_per_centroid=len(x), **given
        )
        means.train(x, init_centroids=None if task.start is None else task.start.astype(x.dtype))
        return means.centroids, means.index.search(x, 1)[1].ravel(), len(means.obj)

    return fit


def _superkmeans() -> Fit:
    from superkmeans import SuperKMeans

    def fit(x: np.ndarray, task: Task) -> Outcome:
        given = {"iters": task.iterations, "early_termination": False}
        means = SuperKMeans(
            task.k,
            x.shape[1],
            hierarchical=False,
            sampling_fraction=1.0,
            max_points_per_cluster=len(x),
            n_threads=task.threads,
            **({} if task.start is None else given),
        )
        centroids = means.train(x)
        return centroids, means.assign_training_points(x, centroids), len(means.iteration_stats)

    return fit


def _tilemeans_curve(algorithm: str) -> Fit:
    from tilemeans import KMeans

    def fit(x: np.ndarray, task: Task) -> Outcome:
        options: dict[str, Any] = {"algorithm": algorithm, "max_iter": task.iterations}
        if algorithm == "auto":
            options["tol"] = 0
        fitted = KMeans(task.k, random_state=0, device="cpu", n_threads=task.threads, **options)
        return fitted.fit(x).cluster_centers_, fitted.labels_, fitted.n_iter_

    return fit


def _sklearn_curve() -> Fit:
    from sklearn.cluster import KMeans

    def fit(x: np.ndarray, task: Task) -> Outcome:
        fitted = KMeans(task.k, init="random", n_init=1, max_iter=task.iterations, random_state=0)
        return fitted.fit(x).cluster_centers_, fitted.labels_, int(fitted.n_iter_)

    return fit


def _e_means(assigns: bool) -> Fit:
    import faiss
    from faiss.contrib.e_means import NumpyEmeans

    def fit(x: np.ndarray, task: Task) -> Outcome:
        faiss.omp_set_num_threads(task.threads)
        means = NumpyEmeans(x.shape[1], task.k, nepochs=task.iterations)
        centroids, labels = means.train(x)
        return centroids, means.assign(x)[1].ravel() if assigns else labels, task.iterations

    return fit


def _superkmeans_curve(hierarchical: bool) -> Fit:
    from superkmeans import SuperKMeans

    def fit(x: np.ndarray, task: Task) -> Outcome:
        means = SuperKMeans(
            task.k,
            x.shape[1],
            hierarchical=hierarchical,
            iters=task.iterations,
            iters_fineclustering=task.iterations,
            sampling_fraction=1.0,
            n_threads=task.threads,
        )
        centroids = means.train(x)
        return centroids, means.assign_training_points(x, centroids), task.iterations

    return fit


def _torch_start(rows: Any, task: Task) -> Any:
    import torch

    if task.start is not None:
        return torch.from_numpy(task.start).to(rows)
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[: task.k]]


def _torch(device: str) -> Fit:
    """The loop that people write themselves: matrix products on chunks of 1 GiB of distances."""
    import torch

    def nearest(rows: Any, centroids: Any) -> Any:
        norms = centroids.square().sum(1)
        chunks = rows.split(max(1, 2**30 // (len(centroids) * rows.element_size())))
        return torch.cat([torch.addmm(norms, c, centroids.T, alpha=-2).argmin(1) for c in chunks])

    def fit(x: np.ndarray, task: Task) -> Outcome:
        rows = torch.from_numpy(x).to(device)
        centroids = _torch_start(rows, task)
        for _ in range(task.iterations):
            labels = nearest(rows, centroids)
            sums = torch.zeros_like(centroids).index_add_(0, labels, rows)
            sizes = torch.bincount(labels, minlength=task.k)[:, None]
            centroids = torch.where(sizes > 0, sums / sizes.clamp(min=1), centroids)
        return centroids.cpu().numpy(), nearest(rows, centroids).cpu().numpy(), task.iterations

    return fit


def _flash() -> Fit:
    import torch
    from flash_kmeans import batch_kmeans_Euclid

    def fit(x: np.ndarray, task: Task) -> Outcome:
        rows = torch.from_numpy(x).to("cuda")
        start = _torch_start(rows, task)[None]
        run = partial(batch_kmeans_Euclid, rows[None], task.k, tol=0.0)
        _, centroids, iterations = run(max_iters=task.iterations, init_centroids=start)
        # Its labels are those of the centroids that an iteration starts from.
        labels = run(max_iters=1, init_centroids=centroids)[0]
        return centroids[0].cpu().numpy(), labels[0].cpu().numpy(), iterations

    return fit


@dataclass(frozen=True)
class Contender:
    package: str
    load: Callable[[], Fit]
    float32_only: bool = False  # The conversion is not timed.
    gpu: bool = False
    note: str = ""
    passes: tuple[int, ...] = ()  # The points of its curve, if it is one that runs from no start.


CONTENDERS = {
    "tilemeans": Contender("tilemeans", partial(_tilemeans, "cpu")),
    "sklearn": Contender("scikit-learn", partial(_sklearn, "lloyd")),
    "sklearn-elkan": Contender("scikit-learn", partial(_sklearn, "elkan")),
    "intelex": Contender("scikit-learn-intelex", _intelex),
    "faiss": Contender("faiss-cpu", _faiss, float32_only=True),
    "superkmeans": Contender(
        "superkmeans", _superkmeans, float32_only=True, note="takes no start, so it draws its own"
    ),
    "tilemeans-gpu": Contender("tilemeans", partial(_tilemeans, "cuda"), gpu=True),
    "torch": Contender("torch", partial(_torch, "cuda"), gpu=True),
    "flash-kmeans": Contender("flash-kmeans", _flash, float32_only=True, gpu=True),
    "tilemeans-auto": Contender(
        "tilemeans", partial(_tilemeans_curve, "auto"), passes=(1, 2, 3, 5, 8)
    ),
    "tilemeans-lloyd": Contender(
        "tilemeans", partial(_tilemeans_curve, "lloyd"), passes=(2, 5, 300)
    ),
    "tilemeans-hierarchical": Contender(
        "tilemeans", partial(_tilemeans_curve, "hierarchical"), passes=(3, 300)
    ),
    "e-means": Contender("faiss-cpu", partial(_e_means, True), True, passes=(1, 2, 3, 5)),
    "e-means-unassigned": Contender(
        "faiss-cpu",
        partial(_e_means, False),
        True,
        note="keeps the labels of its last pass, which are not the nearest",
        passes=(2, 5),
    ),
    "superkmeans-flat": Contender(
        "superkmeans", partial(_superkmeans_curve, False), True, passes=(2, 5, 10)
    ),
    "superkmeans-hierarchical": Contender(
        "superkmeans", partial(_superkmeans_curve, True), True, passes=(5,)
    ),
    "sklearn-random": Contender("scikit-learn", _sklearn_curve, passes=(2, 5, 10)),
}
