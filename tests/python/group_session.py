"""What each of test_groups.py's three workers runs. The argument is "mpi" or "torch"."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tilemeans
from tilemeans import BadInput, InvalidArgument, KMeans, MiniBatchKMeans

RNG = np.random.default_rng(0)
X = (RNG.normal(0, 2, (9, 6))[RNG.integers(9, size=2500)] + RNG.normal(size=(2500, 6))).astype("f4")
WEIGHTS = RNG.uniform(0, 3, len(X))
CUTS = 0, 1900, 1903, 2500  # Rank 1 has fewer rows than there are clusters.


def make(kind=KMeans, **parameters):
    return kind(**{"n_clusters": 7, "max_iter": 6, "random_state": 1, **parameters})


def own(rank, cuts=CUTS):
    return slice(cuts[rank], cuts[rank + 1])


def assert_single_result(group, part, weights=None, **parameters):
    alone = make(**parameters).fit(X, sample_weight=weights)
    shared = make(**parameters)
    labels = shared.fit_predict(
        X[part], sample_weight=None if weights is None else weights[part], group=group
    )
    assert shared.cluster_centers_.tobytes() == alone.cluster_centers_.tobytes()
    np.testing.assert_array_equal(labels, alone.labels_[part], strict=True)
    for name in ("inertia_", "n_iter_", "imbalance_", "n_steps_"):
        assert getattr(shared, name, None) == getattr(alone, name, None)
    return shared


def check_results(group, rank):
    shared = assert_single_result(group, own(rank))
    assert shared.report_.plan.threads <= max(1, len(os.sched_getaffinity(0)) // 3)
    assert_single_result(group, own(rank, (0, 0, 800, 2500)), WEIGHTS, init=X[:7])
    assert_single_result(group, own(rank), kind=MiniBatchKMeans, batch_size=800, max_iter=2)

    # Rank 0's generator decides.
    drawn = make(random_state=np.random.default_rng(rank)).fit(X[own(rank)], group=group)
    assert drawn.inertia_ == make(random_state=np.random.default_rng(0)).fit(X).inertia_


class OnSecondIteration(tilemeans.Callback):
    def __init__(self, act):
        self.act = act

    def on_iteration(self, iteration):
        if iteration.iteration == 2:
            self.act()


def check_errors(group, rank):
    x = X[own(rank)]

    def expect(on_culprit, on_others, message, data=x, usual=x, **parameters):
        estimator = make(**parameters) if rank == 1 else make()
        with pytest.raises(on_culprit if rank == 1 else on_others, match=message) as raised:
            estimator.fit(data if rank == 1 else usual, group=group)
        assert rank == 1 or str(raised.value).startswith("rank 1: ")
        assert not hasattr(estimator, "cluster_centers_")

    expect(BadInput, BadInput, "NaN", data=x * np.nan)
    expect(ValueError, BadInput, "Expected 2D array", data=x[0])
    expect(tilemeans.IoError, tilemeans.IoError, "absent.npy", data="absent.npy")
    expect(InvalidArgument, InvalidArgument, "'tol' parameter", tol=-1)
    expect(InvalidArgument, InvalidArgument, "k is 7 on rank 0 but 8", n_clusters=8)
    expect(InvalidArgument, InvalidArgument, "callable init", init=lambda *_, **__: X[:7])
    frame = pd.DataFrame(x, columns=list("abcdef"))
    expect(BadInput, BadInput, "another order", data=frame[list("bacdef")], usual=frame)

    divide = OnSecondIteration(lambda: 1 / (rank - 1))
    with pytest.raises(ZeroDivisionError if rank == 1 else tilemeans.Error, match="division"):
        make(callbacks=[divide]).fit(x, group=group)

    interrupt = OnSecondIteration(lambda: rank == 1 and signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A launcher may have it ignored.
    with pytest.raises(KeyboardInterrupt if rank == 1 else tilemeans.Error) as raised:
        make(callbacks=[interrupt]).fit(x, group=group)
    assert rank == 1 or raised.value.kind == "cancelled"
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def check_all(group, rank, pair):
    """`pair` is the group of ranks 1 and 2, and whatever stands for it on rank 0."""
    check_errors(group, rank)
    check_results(group, rank)
    if rank > 0:
        assert_single_result(pair, own(rank - 1, (0, 300, 2500)), init="random", n_init=2)
    else:
        with pytest.raises(InvalidArgument, match="that this worker belongs to"):
            make().fit(X, group=pair)
    Path(f"finished-{rank}").touch()


def run_over_mpi():
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    check_all(world, world.rank, world.Split(0 if world.rank > 0 else MPI.UNDEFINED))


def run_over_gloo():
    from torch import distributed

    distributed.init_process_group("gloo")
    check_all(distributed.group.WORLD, distributed.get_rank(), distributed.new_group([1, 2]))
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    {"mpi": run_over_mpi, "torch": run_over_gloo}[sys.argv[1]]()
