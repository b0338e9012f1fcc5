"""Callbacks, checkpoints, Ctrl-C, threads and memory."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest

from tilemeans import BadInput, Callback, InvalidArgument, KMeans


class Recorder(Callback):
    def __init__(self, act=lambda iteration: None):
        self.act, self.iterations, self.centroids = act, [], None

    def on_start(self, start):
        self.start = start

    def on_iteration(self, iteration):
        self.iterations.append(iteration)
        self.centroids = iteration.centroids()
        return self.act(iteration)

    def on_end(self, estimator):
        self.inertia = estimator.inertia_


def test_callbacks_see_the_whole_fit(blobs, capsys):
    seen = Recorder()
    fitted = KMeans(9, n_init=1, random_state=0, callbacks=[seen], verbose=1).fit(blobs)
    assert (seen.start.rows, seen.start.features, seen.start.k) == (600, 5, 9)
    assert [i.iteration for i in seen.iterations] == list(range(1, fitted.n_iter_ + 1))
    assert seen.iterations[0].rows_changed == 600
    assert seen.iterations[0].inertia > seen.inertia == fitted.inertia_
    assert seen.iterations[-1].plan == fitted.report_.plan
    np.testing.assert_array_equal(seen.centroids, fitted.cluster_centers_)
    assert len(capsys.readouterr().out.splitlines()) == fitted.n_iter_
    assert pickle.loads(pickle.dumps(seen.iterations)) == seen.iterations
    with pytest.raises(InvalidArgument, match="during on_iteration"):
        seen.iterations[0].centroids()


def test_a_callback_stops_the_fit_or_raises(blobs):
    stopper = Recorder(lambda iteration: iteration.iteration == 2)
    stopped = KMeans(9, random_state=0, callbacks=[stopper]).fit(blobs)
    assert stopped.n_iter_ == 2
    assert stopped.inertia_ == KMeans(9, random_state=0, max_iter=2).fit(blobs).inertia_
    with pytest.raises(ZeroDivisionError):
        KMeans(9, callbacks=[Recorder(lambda _: 1 / 0)]).fit(blobs)


@pytest.mark.parametrize("every", [1, timedelta(hours=1)])
def test_a_resumed_fit_equals_an_uninterrupted_one(blobs, tmp_path, every):
    common = {"n_clusters": 30, "checkpoint_dir": tmp_path, "checkpoint_every": every}
    KMeans(**common, max_iter=2).fit(blobs)
    seen = Recorder()
    resumed = KMeans(**common, resume=True, callbacks=[seen]).fit(blobs)
    assert (seen.start.resumed, seen.iterations[0].iteration) == (True, 3)
    whole = KMeans(30, random_state=0).fit(blobs)
    np.testing.assert_array_equal(resumed.cluster_centers_, whole.cluster_centers_)
    with pytest.raises(BadInput):
        KMeans(**common, resume=True).fit(blobs + 1)


@pytest.mark.parametrize("method", ["fit", "predict", "score"])
def test_ctrl_c_ends_a_call_that_would_take_hours(method):
    # Overlapping windows make 10^7 x 512 rows out of 40 MB. The timer's thread needs the GIL.
    noise = np.random.default_rng(0).random(10**7, np.float32)
    x = np.lib.stride_tricks.sliding_window_view(noise, 512)
    estimator = KMeans(50_000, device="cpu", host_memory="1GiB")
    estimator.cluster_centers_ = x[:50_000].copy()
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    # A shell starts background commands with SIGINT ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            getattr(estimator, method)(x)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, earlier)


def test_threads_fit_at_once(blobs):
    def inertia(seed):
        return KMeans(9, random_state=seed, callbacks=[Recorder()]).fit(blobs).inertia_

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(inertia, range(8))) == list(map(inertia, range(8)))


def test_dropping_an_estimator_frees_its_memory_at_once(run_python):
    grown = run_python("""
        import gc, weakref
        from pathlib import Path
        import numpy as np
        from tilemeans import Callback, KMeans

        def resident():
            return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

        gc.disable()
        x = np.random.default_rng(0).random((100_000, 2), np.float32)
        best = None
        for seed in range(220):
            if seed == 20:
                before = resident()
            fitted = KMeans(2 + seed % 5, init="random", n_init=1, max_iter=1, random_state=seed,
                            callbacks=[Callback()]).fit(x.copy())
            if best is None or fitted.inertia_ < best.inertia_:
                best = fitted
            dropped = weakref.ref(fitted)
            del fitted
            assert dropped() in (None, best)
        print(resident() - before)
    """)
    # Keeping the labels alone would take 80 MB.
    assert int(grown) < 8 * 2**20
