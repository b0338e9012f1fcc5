import pickle

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs
from sklearn.preprocessing import normalize

from tilemeans import BadInput, InvalidArgument, KMeans, _native

IRIS_OPTIMA = (152.348, 78.851, 57.228, 46.446, 39.040, 34.298, 29.989, 27.786, 25.834)


@pytest.fixture(scope="module")
def blobs():
    return make_blobs(6000, 8, centers=20, random_state=0)[0]


@pytest.mark.parametrize(("k", "optimum"), list(enumerate(IRIS_OPTIMA, 2)))
def test_refining_reaches_the_published_optima_of_iris(k, optimum):
    for seed in range(3):
        fitted = KMeans(k, refine=True, random_state=seed).fit(load_iris().data)
        assert round(fitted.inertia_, 3) == optimum


@pytest.mark.parametrize(("k", "optimum"), list(enumerate(IRIS_OPTIMA, 2)))
def test_a_default_fit_of_iris_is_near_the_optimum(k, optimum):
    inertias = [KMeans(k, random_state=seed).fit(load_iris().data).inertia_ for seed in range(20)]
    assert sum(inertia < 1.01 * optimum for inertia in inertias) >= 18


def test_auto_names_its_choice(blobs):
    assert KMeans(20, algorithm="auto").fit(blobs).algorithm_ == "lloyd"
    assert KMeans(20, algorithm="auto", batch_size=500).fit(blobs).algorithm_ == "minibatch"


def test_auto_is_suggested_once(blobs, monkeypatch, caplog):
    fit = _native.fit
    KMeans(20).fit(blobs)
    assert not caplog.records
    monkeypatch.setattr(_native, "fit", lambda *arguments: (*fit(*arguments)[:-1], True))
    KMeans(20).fit(blobs)
    KMeans(20).fit(blobs)
    assert ['algorithm="auto"' in record.message for record in caplog.records] == [True]


@pytest.mark.parametrize(
    "method",
    [
        {"algorithm": "minibatch", "batch_size": 500},
        {"algorithm": "hierarchical"},
        {"sample": 3000},
    ],
)
def test_each_method_gives_other_centres_of_like_quality(blobs, method):
    lloyd = KMeans(100, random_state=0).fit(blobs)
    fitted = KMeans(100, random_state=0, **method).fit(blobs)
    assert fitted.inertia_ != lloyd.inertia_
    assert fitted.inertia_ < 1.1 * lloyd.inertia_
    assert np.array_equal(fitted.predict(blobs), fitted.labels_)
    shares = np.bincount(fitted.labels_) / len(blobs)
    assert fitted.imbalance_ == pytest.approx(100 * np.square(shares).sum())


def test_cosine_survives_pickling_and_saving(blobs, tmp_path):
    fitted = KMeans(20, metric="cosine", random_state=0).fit(blobs)
    assert np.array_equal((normalize(blobs) @ fitted.cluster_centers_.T).argmax(1), fitted.labels_)
    fitted.save(tmp_path / "model")
    loaded = KMeans.load(tmp_path / "model")
    assert loaded.metric == "cosine"
    for copy in (loaded, pickle.loads(pickle.dumps(fitted))):
        assert np.array_equal(copy.transform(4 * blobs), fitted.transform(blobs))
    with pytest.raises(BadInput, match=r"row 0 .* all zeros"):
        fitted.predict(np.zeros((1, 8)))


def test_partial_fit_goes_on_from_a_saved_model(blobs, tmp_path):
    stream = KMeans(20, random_state=1).partial_fit(blobs[:1000])
    lloyd = KMeans(20, init=stream.cluster_centers_).fit(blobs)
    at_first = -stream.score(blobs)
    stream.save(tmp_path / "model")
    reloaded = KMeans.load(tmp_path / "model")
    for batch in np.array_split(blobs[1000:], 400):
        stream.partial_fit(batch)
        reloaded.partial_fit(batch)
    assert np.array_equal(reloaded.cluster_centers_, stream.cluster_centers_)
    assert np.array_equal(stream.labels_, stream.predict(batch))
    assert -stream.score(blobs) < 1.002 * lloyd.inertia_ < at_first


@pytest.mark.parametrize(
    "parameter",
    [{"metric": "l1"}, {"algorithm": "full"}, {"sample": 0}, {"batch_size": 1.5}, {"refine": "no"}],
)
def test_bad_parameters_are_named(blobs, parameter):
    with pytest.raises(InvalidArgument, match=repr(next(iter(parameter)))):
        KMeans(**parameter).fit(blobs)


def test_a_gpu_method_is_checked_and_changes_nothing(blobs):
    named = KMeans(20, random_state=0, gpu_method="fused-int8").fit(blobs)
    np.testing.assert_array_equal(named.labels_, KMeans(20, random_state=0).fit(blobs).labels_)
    assert named.report_.race == ()
    with pytest.raises(InvalidArgument, match="no GPU method 'int4'; choose from fused, "):
        KMeans(20, gpu_method="int4").fit(blobs)


def test_a_pickle_without_a_gpu_method_or_a_race_opens(blobs):
    fitted = KMeans(20).fit(blobs)
    del fitted.__dict__["gpu_method"], fitted.report_.__dict__["race"]
    opened = pickle.loads(pickle.dumps(fitted))
    assert (opened.get_params()["gpu_method"], opened.report_.race) == (None, ())
    np.testing.assert_array_equal(opened.predict(blobs), fitted.labels_)
