"""tilemeans.faiss beside FAISS."""

import dataclasses
import pickle

import numpy as np
import pytest

from tilemeans import BadInput, InvalidArgument
from tilemeans import faiss as ours

theirs = pytest.importorskip("faiss")

RNG = np.random.default_rng(0)
# Rows of very different lengths, since FAISS's spherical means depend on those.
X = RNG.normal(0, 3, (8, 12))[RNG.integers(8, size=1500)] + RNG.normal(size=(1500, 12))
X = (X * RNG.uniform(0.3, 3, (1500, 1))).astype(np.float32)


def trained(library, x=X, k=8, weights=None, start=None, **parameters):
    kmeans = library.Kmeans(x.shape[1], k, **parameters)
    assert kmeans.train(x, weights=weights, init_centroids=start) == kmeans.obj[-1]
    return kmeans


def assert_same_search(index, expected, x, count):
    (scores, labels), (their_scores, their_labels) = (i.search(x, count) for i in (index, expected))
    np.testing.assert_array_equal(labels, their_labels, strict=True)
    np.testing.assert_allclose(scores, their_scores, rtol=1e-4, atol=1e-3, strict=True)


def test_has_every_parameter_with_its_default():
    defaults = theirs.ClusteringParameters()
    names = {name for name in dir(defaults) if name[0] != "_"} - {"this", "thisown"}
    known = dataclasses.asdict(ours.Kmeans(4, 2).cp)
    assert {name: known[name] for name in names} == {n: getattr(defaults, n) for n in names}
    with pytest.raises(AttributeError, match="nitre"):
        ours.Kmeans(4, 2, nitre=3)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"spherical": True}, {"int_centroids": True}, {"early_stop_threshold": 0.05}],
    ids=str,
)
def test_same_training_from_the_same_start(parameters):
    found, expected = (trained(lib, start=X[:8], niter=3, **parameters) for lib in (ours, theirs))
    np.testing.assert_allclose(found.centroids, expected.centroids, atol=1e-4, strict=True)
    np.testing.assert_allclose(found.obj, expected.obj, rtol=1e-5, strict=True)
    for entry, wanted in zip(found.iteration_stats, expected.iteration_stats, strict=True):
        assert entry.keys() == wanted.keys()
        assert entry["nsplit"] == wanted["nsplit"]
        if "spherical" not in parameters:
            assert entry["imbalance_factor"] == pytest.approx(wanted["imbalance_factor"])


@pytest.mark.parametrize("spherical", [False, True])
def test_weights_and_rows_of_zeros(spherical):
    x, weights = X.copy(), RNG.uniform(0.1, 5, len(X)).astype(np.float32)
    x[100], weights[100] = 0, 0
    found, expected = (
        trained(lib, x, weights=weights, start=X[:8], niter=3, spherical=spherical)
        for lib in (ours, theirs)
    )
    np.testing.assert_allclose(found.centroids, expected.centroids, atol=1e-4)


@pytest.mark.parametrize("spherical", [False, True])
def test_search_agrees_with_the_flat_index(spherical):
    kmeans = pickle.loads(pickle.dumps(trained(ours, spherical=spherical)))
    flat = (theirs.IndexFlatIP if spherical else theirs.IndexFlatL2)(12)
    flat.add(kmeans.centroids)
    for count in (1, 3, 11):
        assert_same_search(kmeans.index, flat, X, count)
    np.testing.assert_array_equal(kmeans.assign(X), np.squeeze(kmeans.index.search(X, 1)))
    assert (kmeans.index.ntotal, kmeans.index.metric_type) == (8, flat.metric_type)


@pytest.mark.parametrize("kind", ["IndexFlatL2", "IndexFlatIP"])
def test_an_index_of_any_vectors(kind):
    index, expected = (getattr(lib, kind)(12) for lib in (ours, theirs))
    assert_same_search(index, expected, X[:5], 2)
    for part in (X[:700], X[700:]):
        index.add(part)
        expected.add(part)
    assert_same_search(index, expected, X[:30] + 1, 5)
    np.testing.assert_array_equal(index.reconstruct(701), X[701])
    zeros = np.zeros((1, 12), np.float32)
    np.testing.assert_allclose(index.search(zeros, 2)[0], expected.search(zeros, 2)[0], rtol=1e-5)
    with pytest.raises(BadInput, match=r"row 1\b.*NaN"):
        index.search(X[:2] * [[1], [np.nan]], 1)


@pytest.mark.parametrize("spherical", [False, True])
def test_a_sample_gives_an_objective_on_the_scale_of_faiss(spherical):
    whole = trained(ours, start=X[:8], spherical=spherical)
    sampled = trained(ours, start=X[:8], spherical=spherical, max_points_per_centroid=94)
    assert not np.array_equal(sampled.centroids, whole.centroids)
    assert sampled.obj[0] == pytest.approx(whole.obj[0] * 8 * 94 / len(X), rel=0.1)


def test_frozen_centroids_stay_while_the_others_move():
    found = trained(ours, start=X[:3], frozen_centroids=True, niter=50)
    np.testing.assert_array_equal(found.centroids[:3], X[:3])
    labels = found.assign(X)[1]
    means = [X[labels == cluster].mean(axis=0, dtype=np.float64) for cluster in range(3, 8)]
    np.testing.assert_allclose(found.centroids[3:], means, atol=1e-5)


@pytest.mark.parametrize(("spherical", "best"), [(False, min), (True, max)])
def test_the_best_start_is_kept(spherical, best):
    starts = [trained(ours, niter=2, spherical=spherical, seed=5 + i) for i in range(4)]
    assert len({start.obj[-1] for start in starts}) == 4
    found = trained(ours, niter=2, spherical=spherical, seed=5, nredo=4)
    winner = best(starts, key=lambda start: start.obj[-1])
    np.testing.assert_array_equal(found.centroids, winner.centroids)
    assert len(found.obj) == 2 * (starts.index(winner) + 1)


@pytest.mark.parametrize("method", range(3))
def test_no_iterations_leave_the_seeds(method):
    kmeans = ours.Kmeans(12, 8, niter=0, init_method=method)
    assert kmeans.train(X.astype(np.float64)) == 0
    assert kmeans.centroids.dtype == np.float32
    assert {row.tobytes() for row in kmeans.centroids} < {row.tobytes() for row in X}


def test_a_script_runs_without_faiss(run_python):
    printed = run_python("""
        import sys
        sys.modules["faiss"] = None
        import numpy as np
        from tilemeans import faiss

        x = np.random.default_rng(0).random((900, 6), dtype=np.float32)
        x[0] = 0
        faiss.normalize_L2(x)
        np.testing.assert_allclose(np.linalg.norm(x, axis=1), [0] + [1] * 899, atol=1e-6)
        kmeans = faiss.Kmeans(6, 4, niter=2, verbose=True, gpu=True, spherical=True)
        kmeans.train(x)
        print(kmeans.index.search(x, 2)[1].shape)
    """)
    assert printed.count("objective=") == 2
    assert printed.endswith("(900, 2)\n")


def test_mistakes_are_named():
    with pytest.raises(BadInput, match=r"\(n, 5\).*\(1500, 12\)"):
        ours.Kmeans(5, 8).train(X)
    with pytest.raises(InvalidArgument, match="7 training points"):
        trained(ours, X[:7])
    with pytest.raises(InvalidArgument, match="9 init_centroids"):
        trained(ours, start=X[:9])
    with pytest.raises(InvalidArgument, match="niter"):
        trained(ours, niter=-1)
    with pytest.raises(InvalidArgument, match="train before"):
        ours.Kmeans(12, 8).assign(X)
    with pytest.warns(RuntimeWarning, match="312 are advised"):
        trained(ours, X[:100])
