import copy
import gc
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from tilemeans import BadInput, KMeans, _native, _serving


@pytest.fixture
def x():
    return np.random.default_rng(0).standard_normal((3000, 12))


@pytest.fixture
def fitted(x):
    return KMeans(100, random_state=0, max_iter=3).fit(x)


def one_by_one(estimator, rows):
    return np.concatenate([estimator.predict(rows[i : i + 1]) for i in range(len(rows))])


def test_centres_are_prepared_once(fitted, x, monkeypatch):
    made = []
    predictor = _native.Predictor
    monkeypatch.setattr(_native, "Predictor", lambda model: made.append(1) or predictor(model))
    assert np.array_equal(one_by_one(fitted, x[:50]), fitted.labels_[:50])
    assert len(made) == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(
    "convert", [np.float32, np.int8, np.int64, np.asfortranarray, pd.DataFrame]
)
def test_few_rows_get_the_labels_that_many_do(x, metric, convert):
    fitted = KMeans(100, random_state=0, max_iter=3, metric=metric).fit(x * 9)
    rows = convert(x * 9)
    assert np.array_equal(fitted.predict(rows[:200]), fitted.predict(rows)[:200])


def test_changed_centres_are_noticed(fitted, x):
    label = fitted.predict(x[:1])[0]
    other = (label + 1) % 100
    fitted.cluster_centers_[other] = x[0]
    assert fitted.predict(x[:1])[0] == other
    fitted.cluster_centers_ = fitted.cluster_centers_[::-1]
    assert fitted.predict(x[:1])[0] == 99 - other
    fitted.cluster_centers_ = fitted.cluster_centers_[:1]
    assert fitted.predict(x[:1])[0] == 0
    fitted.fit(x[::-1])
    assert np.array_equal(one_by_one(fitted, x[::-1][:20]), fitted.labels_[:20])


def test_a_bad_row_is_named_and_does_no_harm(fitted, x):
    bad = x[:2].copy()
    bad[1, 3] = np.nan
    with pytest.raises(BadInput, match="row 1, column 3"):
        fitted.predict(bad)
    assert np.array_equal(fitted.predict(x[:9]), fitted.labels_[:9])


def test_nothing_prepared_is_pickled_or_outlives_the_estimator(x):
    fitted = KMeans(100, random_state=0, max_iter=3).fit(x)
    before = pickle.dumps(fitted)
    gc.collect()
    kept = len(_serving._PREPARED)
    fitted.predict(x[:1])
    assert pickle.dumps(fitted) == before
    assert np.array_equal(copy.deepcopy(fitted).predict(x[:9]), fitted.labels_[:9])
    del fitted
    gc.collect()
    assert len(_serving._PREPARED) == kept


def test_threads_share_an_estimator(fitted, x):
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(fitted.predict, np.array_split(x, 300))
        assert np.array_equal(np.concatenate(list(parts)), fitted.labels_)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_goes_on_predicting(fitted, x):
    fitted.predict(x[:1])
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    child = context.Process(target=lambda: answers.put(one_by_one(fitted, x[:20])))
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert np.array_equal(answers.get(), fitted.labels_[:20])
