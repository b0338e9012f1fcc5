"""Compares what builds indexes and quantizers with its peers, and prints Markdown tables.

usage: tools/dev indexes [PART...] [--data DIR]
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import ckwrap
import faiss
import numpy as np
from faiss.contrib.e_means import NumpyEmeansBalanced
from ortools.graph.python.min_cost_flow import SimpleMinCostFlow
from scipy.spatial.distance import cdist
from sklearn import cluster

import workloads
from algorithms import header, line, run_parts
from tilemeans import KMeans, ProductQuantizer, ResidualQuantizer, fit_many

T = TypeVar("T")


def timed(work: Callable[..., T], *arguments: object, repeats: int = 1) -> tuple[T, float]:
    """The outcome, and the least time."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        outcome = work(*arguments)
        seconds.append(time.perf_counter() - began)
    return outcome, min(seconds)


def load(name: str, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    rows, start = workloads.files(name, folder)
    return np.load(rows), np.load(start)


def scatter(x: np.ndarray, approximation: np.ndarray) -> float:
    return float(np.square(x - approximation, dtype=np.float64).sum())


def count_wrong_lists(x: np.ndarray, centroids: np.ndarray, labels: np.ndarray) -> int:
    """By a float64 brute force that adds squares in the documented order, so that ties are ties."""
    wrong, n, wide = 0, labels.shape[1], centroids.astype(np.float64)
    lengths = np.square(wide).sum(axis=1)
    for first in range(0, len(x), 2048):
        rows = x[first : first + 2048].astype(np.float64)
        rough = lengths - 2 * rows @ wide.T
        slack = 1e-11 * (np.square(rows).sum(axis=1, keepdims=True) + lengths.max())
        row, column = np.nonzero(rough <= np.partition(rough, n - 1)[:, n - 1 : n] + slack)
        lanes = np.zeros((len(row), 16))
        for at in range(0, x.shape[1], 16):
            squares = np.square(rows[row, at : at + 16] - centroids[column, at : at + 16])
            lanes[:, : squares.shape[1]] += squares
        for apart in (8, 4, 2, 1):
            lanes = lanes[:, :apart] + lanes[:, apart:]
        ranked = column[np.lexsort((column, lanes[:, 0], row))]
        expected = ranked[np.searchsorted(row, np.arange(len(rows)))[:, None] + np.arange(n)]
        wrong += int((expected != labels[first : first + 2048]).any(axis=1).sum())
    return wrong


def nearest(folder: Path) -> None:
    header("The 8 nearest", "workload", "seconds", "/ predict", "/ FAISS", "wrong rows")
    for name in workloads.NAMED:
        x, start = load(name, folder)
        kmeans = KMeans(len(start), init=start, max_iter=3).fit(x)
        flat = faiss.IndexFlatL2(x.shape[1])
        flat.add(kmeans.cluster_centers_.astype(np.float32))
        (_, labels), ours = timed(kmeans.nearest, x, 8, repeats=3)
        predicting = timed(kmeans.predict, x, repeats=3)[1]
        theirs = timed(flat.search, x.astype(np.float32), 8)[1]
        wrong = count_wrong_lists(x, kmeans.cluster_centers_, labels)
        line(name, f"{ours:.3g}", f"{ours / predicting:.2f}", f"{ours / theirs:.2f}", wrong)


def equal_sizes(rows: int, k: int) -> KMeans:
    return KMeans(k, size_min=rows // k, size_max=-(-rows // k), random_state=0)


def balanced(folder: Path) -> None:
    x, start = load("sentences", folder)
    header("Equal sizes on sentences", "method", "seconds", "inertia", "smallest", "largest")
    ours, seconds = timed(equal_sizes(len(x), len(start)).fit, x)
    for name, ((centroids, labels), took) in {
        "tilemeans": ((ours.cluster_centers_, ours.labels_), seconds),
        "FAISS's balanced e-means": timed(NumpyEmeansBalanced(x.shape[1], len(start)).train, x),
    }.items():
        sizes = np.bincount(labels, minlength=len(start))
        line(name, f"{took:.3g}", f"{scatter(x, centroids[labels]):,.0f}", sizes.min(), sizes.max())


def least_cost(x: np.ndarray, centroids: np.ndarray, least: int, most: int) -> float:
    """By a min-cost flow over all pairs. Its node k takes the rows beyond the least."""
    (n, k), flow = (len(x), len(centroids)), SimpleMinCostFlow()
    costs = cdist(x, centroids, "sqeuclidean").ravel()
    whole = np.round(costs / costs.max() * 1e13).astype(np.int64)
    add = flow.add_arcs_with_capacity_and_unit_cost
    pairs = add(k + 1 + np.arange(n * k) // k, np.arange(n * k) % k, np.ones_like(whole), whole)
    add(np.arange(k), np.full(k, k), np.full(k, most - least), np.zeros(k, np.int64))
    flow.set_nodes_supplies(np.arange(k + 1 + n), [-least] * k + [k * least - n] + [1] * n)
    if flow.solve() != flow.OPTIMAL:
        raise RuntimeError("the flow has no solution")
    return float(flow.flows(pairs) @ costs)


def flow(folder: Path) -> None:
    shapes = (2000, 50), (3000, 293)
    names = (f"{rows:,} rows, k = {k}" for rows, k in shapes)
    header("Equal sizes: inertia over a min-cost flow's", "workload", *names)
    for name in workloads.NAMED:
        x, ratios = load(name, folder)[0], []
        for rows, k in shapes:
            fitted = equal_sizes(rows, k).fit(x[:rows])
            least = least_cost(x[:rows], fitted.cluster_centers_, rows // k, -(-rows // k))
            ratios.append(f"{fitted.inertia_ / least:.4f}")
        line(name, *ratios)


def many(folder: Path) -> None:
    x = load("sentences", folder)[0][:42_000]
    header("1,000 problems of 1,000 x 16, k = 16", "rows", "seconds", "/ scikit-learn", "inertia /")
    for name, problems in {
        "cut from sentences": x.reshape(42, 1000, 24, 16)
        .swapaxes(1, 2)
        .reshape(-1, 1000, 16)[:1000],
        "normal": np.random.default_rng(0).standard_normal((1000, 1000, 16), np.float32),
    }.items():
        alone = cluster.KMeans(16, n_init=1, random_state=0)
        ours, seconds = timed(
            lambda p: fit_many(p, 16, n_init=1, random_state=0), problems, repeats=3
        )
        theirs, looping = timed(
            lambda p, m: sum(m.fit(one).inertia_ for one in p), problems, alone, repeats=3
        )
        line(
            name, f"{seconds:.3g}", f"{seconds / looping:.3f}", f"{ours.inertia.sum() / theirs:.4f}"
        )


def optimal(folder: Path) -> None:
    values = load("sentences", folder)[0].ravel()[:1_000_000].astype(np.float64)
    weights = np.random.default_rng(0).exponential(size=len(values))
    header("1,000,000 values, k = 256", "values", "seconds", "/ ckwrap", "inertia / ckwrap's - 1")
    for name, x, w in [("of sentences", values, None), ("with weights", values, weights)]:
        ours, seconds = timed(KMeans(256, algorithm="optimal").fit, x[:, None], None, w)
        theirs, took = timed(ckwrap.ckmeans, x, 256, w)
        inertia = np.square(x - theirs.centers[theirs.labels]) @ (
            np.ones_like(x) if w is None else w
        )
        line(name, f"{seconds:.3g}", f"{seconds / took:.3f}", f"{ours.inertia_ / inertia - 1:.1e}")


def split_off_queries(x: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    shuffled = np.random.default_rng(0).permutation(x)
    return shuffled[count:], shuffled[:count]


def quantizers(folder: Path) -> None:
    x, unseen = split_off_queries(load("sentences", folder)[0], 10_000)
    header("Quantizers of sentences", "kind", "seconds", "/ FAISS", "error /", "on unseen rows /")
    greedy = faiss.ResidualQuantizer(x.shape[1], 8, 8)
    greedy.max_beam_size = 1
    for name, ours, theirs in [
        *(
            (
                f"product, {m} subspaces",
                ProductQuantizer(m),
                faiss.ProductQuantizer(x.shape[1], m, 8),
            )
            for m in (12, 48, 96)
        ),
        ("residual, 8 levels", ResidualQuantizer(8), greedy),
    ]:
        seconds, took = timed(ours.set_params(random_state=0).fit, x)[1], timed(theirs.train, x)[1]
        errors = (
            scatter(rows, ours.decode(ours.encode(rows)))
            / scatter(rows, theirs.decode(theirs.compute_codes(rows)))
            for rows in (x, unseen)
        )
        line(name, f"{seconds:.3g}", f"{seconds / took:.2f}", *(f"{e:.4f}" for e in errors))


def build_index(x: np.ndarray, lists: int, subspaces: int, rounds: int) -> faiss.IndexIVFPQ:
    """As docs/examples.md does."""
    coarse = KMeans(lists, algorithm="auto", random_state=0).fit(x)
    residuals = x - coarse.cluster_centers_[coarse.labels_]
    product = ProductQuantizer(subspaces, random_state=0).fit(residuals)
    for _ in range(rounds):
        uncoded = x - product.decode(product.encode(residuals))
        coarse = KMeans(lists, init=coarse.cluster_centers_, max_iter=1).fit(uncoded)
        residuals = x - coarse.cluster_centers_[coarse.predict(x)]
    index = faiss.index_factory(x.shape[1], f"IVF{lists},PQ{subspaces}np")
    index.quantizer.add(coarse.cluster_centers_)
    faiss.copy_array_to_vector(product.codebooks_.ravel(), index.pq.centroids)
    index.is_trained = True
    index.precompute_table()
    return index


def index(folder: Path) -> None:
    x, queries = split_off_queries(load("sentences", folder)[0], 10_000)
    truth, probes = faiss.knn(queries, x, 10)[1], (1, 4, 16, 64)
    header(
        "IVF1024,PQ48 on sentences: recall of 10",
        "trained by",
        "seconds",
        *(f"nprobe {n}" for n in probes),
    )
    theirs = faiss.index_factory(x.shape[1], "IVF1024,PQ48np")
    for name, (built, seconds) in {
        "tilemeans": timed(build_index, x, 1024, 48, 8),
        "tilemeans, without the loop": timed(build_index, x, 1024, 48, 0),
        "FAISS": (theirs, timed(theirs.train, x)[1]),
    }.items():
        built.add(x)
        recalls = []
        for built.nprobe in probes:
            found = built.search(queries, 10)[1]
            recalls.append(f"{(found[:, :, None] == truth[:, None, :]).any(axis=1).mean():.4f}")
        line(name, f"{seconds:.3g}", *recalls)


if __name__ == "__main__":
    run_parts(__doc__, nearest, balanced, flow, many, optimal, quantizers, index)
