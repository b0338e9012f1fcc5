"""tilemeans.MiniBatchKMeans in the place of scikit-learn's."""

import inspect
import pickle

import numpy as np
import pytest
from sklearn import cluster

from tilemeans import InvalidArgument, KMeans, MiniBatchKMeans


def fit(x, **parameters):
    return MiniBatchKMeans(12, batch_size=100, random_state=0, **parameters).fit(x)


def test_has_every_parameter_method_and_attribute(blobs):
    ours, theirs = MiniBatchKMeans().fit(blobs), cluster.MiniBatchKMeans().fit(blobs)
    assert {name for name in dir(theirs) if name[0] != "_"} - {"set_callbacks"} <= set(dir(ours))
    changed = {n for n, value in theirs.get_params().items() if ours.get_params()[n] != value}
    assert changed == {"init"}
    expected = list(inspect.signature(cluster.MiniBatchKMeans).parameters)
    assert list(inspect.signature(MiniBatchKMeans).parameters)[: len(expected)] == expected


def test_is_the_minibatch_algorithm(blobs):
    ours = fit(blobs)
    expected = KMeans(12, algorithm="minibatch", batch_size=100, random_state=0).fit(blobs)
    np.testing.assert_array_equal(ours.cluster_centers_, expected.cluster_centers_, strict=True)
    assert (ours.algorithm_, ours.inertia_) == ("minibatch", expected.inertia_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).predict(blobs), ours.labels_)


def test_is_as_good_as_scikit_learn(blobs):
    def mean_inertia(kind):
        fits = (kind(12, batch_size=100, random_state=seed).fit(blobs) for seed in range(10))
        return np.mean([fitted.inertia_ for fitted in fits])

    assert mean_inertia(MiniBatchKMeans) <= mean_inertia(cluster.MiniBatchKMeans)


def test_early_stopping_can_be_turned_off(blobs):
    full = fit(blobs, max_iter=20, max_no_improvement=None)
    assert (full.n_iter_, full.n_steps_) == (20, 120)
    assert fit(blobs, max_iter=20).n_iter_ < 20
    assert fit(blobs, max_iter=20, max_no_improvement=None, tol=1e-9).n_iter_ < 20


@pytest.mark.parametrize(
    "idle", [{"init_size": 40}, {"reassignment_ratio": 0}, {"max_no_improvement": 1}, {"tol": 9}]
)
def test_parameters_without_effect(blobs, idle):
    np.testing.assert_array_equal(fit(blobs, **idle).cluster_centers_, fit(blobs).cluster_centers_)


def test_labels_can_be_declined(blobs):
    fitted = fit(blobs)
    labels, inertia = fitted.labels_, fitted.inertia_
    np.testing.assert_array_equal(
        fitted.set_params(compute_labels=False).fit_predict(blobs), labels
    )
    assert not hasattr(fitted, "labels_")
    assert fitted.inertia_ == inertia


def test_a_stream_counts_its_steps(blobs):
    ours, expected = MiniBatchKMeans(5, random_state=0), KMeans(5, random_state=0)
    for batch in np.split(blobs, 4):
        ours.partial_fit(batch)
        expected.partial_fit(batch)
    assert ours.n_steps_ == 4
    np.testing.assert_array_equal(ours.cluster_centers_, expected.cluster_centers_)


def test_a_saved_model_is_loaded(blobs, tmp_path):
    fitted = fit(blobs)
    fitted.save(tmp_path / "model.safetensors")
    loaded = MiniBatchKMeans.load(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(loaded.predict(blobs), fitted.labels_)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("batch_size", 0),
        ("batch_size", None),
        ("compute_labels", "no"),
        ("max_no_improvement", -1),
        ("init_size", 0.5),
        ("reassignment_ratio", -0.1),
        ("tol", -1),
    ],
)
def test_a_bad_parameter_is_named(blobs, name, value):
    with pytest.raises(InvalidArgument, match=name):
        MiniBatchKMeans(**{name: value}).fit(blobs)
