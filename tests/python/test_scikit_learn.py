"""tilemeans.KMeans in the place of scikit-learn's."""

import inspect

import numpy as np
import pytest
from sklearn import cluster, datasets
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from tilemeans import InvalidArgument, KMeans, MiniBatchKMeans


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_check_estimator(kind):
    # scikit-learn excuses its own classes from these: repeating rows changes the seeding.
    excused = {
        f"check_sample_weight_equivalence_on_{form}_data": "seeding draws rows"
        for form in ("dense", "sparse")
    }
    results = check_estimator(kind(2, n_init=2, max_iter=5), expected_failed_checks=excused)
    passed = [result["check_name"] for result in results if result["status"] == "passed"]
    assert len(passed) > 50
    assert {"check_estimator_sparse_array", "check_estimator_sparse_tag"} <= set(passed)
    check_dataframe_column_names_consistency(kind.__name__, kind(2))


def test_has_every_parameter_method_and_attribute(blobs):
    ours, theirs = KMeans().fit(blobs), cluster.KMeans().fit(blobs)
    assert {name for name in dir(theirs) if name[0] != "_"} - {"set_callbacks"} <= set(dir(ours))
    changed = {n for n, value in theirs.get_params().items() if ours.get_params()[n] != value}
    assert changed == {"init"}
    assert list(inspect.signature(KMeans).parameters)[:9] == list(
        inspect.signature(cluster.KMeans).parameters
    )


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
@pytest.mark.parametrize("k", [2, 3, 8])
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_same_fit_from_the_same_start(name, k, tol):
    x = getattr(datasets, f"load_{name}")().data
    rng = np.random.default_rng(k)
    # Rows, moved a little so that no row lies halfway between two of them.
    start = x[rng.choice(len(x), k, replace=False)] * rng.uniform(0.999, 1.001, (k, x.shape[1]))
    ours = KMeans(k, init=start, tol=tol).fit(x)
    theirs = cluster.KMeans(k, init=start, tol=tol).fit(x)

    np.testing.assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-9)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=1e-9)
    np.testing.assert_allclose(ours.transform(x), theirs.transform(x), rtol=1e-6, atol=1e-4)


def test_same_weighted_fit_and_score(blobs):
    weights = np.random.default_rng(0).uniform(0, 3, len(blobs))
    ours = KMeans(6, init=blobs[:6]).fit(blobs, sample_weight=weights)
    theirs = cluster.KMeans(6, init=blobs[:6]).fit(blobs, sample_weight=weights)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.score(blobs, sample_weight=weights) == -ours.inertia_
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-9)
    assert ours.score(blobs, sample_weight=2) == pytest.approx(2 * theirs.score(blobs), rel=1e-9)


def test_pipeline_under_parallel_grid_search(blobs):
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0))
    grid = {"kmeans__n_clusters": [2, 5, 12]}
    parallel = GridSearchCV(pipeline, grid, cv=3, n_jobs=2, error_score="raise").fit(blobs)
    serial = GridSearchCV(pipeline, grid, cv=3).fit(blobs)
    assert parallel.best_params_ == {"kmeans__n_clusters": 12}
    scores = [list(search.cv_results_["mean_test_score"]) for search in (parallel, serial)]
    assert scores[0] == scores[1]


def test_callable_init_keeps_the_best_restart():
    x = np.array([[0.0, 0], [0, 1], [10, 0], [10, 1]])
    starts = iter([x[[0, 1]], x[[0, 2]], x[[2, 3]]])
    fitted = KMeans(2, init=lambda X, k, random_state: next(starts), n_init=3).fit(x)
    assert fitted.inertia_ == 1
    assert next(starts, None) is None


def test_random_state_decides_the_seeds(blobs):
    def inertia(state):
        return KMeans(20, init="random", n_init=1, random_state=state).fit(blobs).inertia_

    assert inertia(1) == inertia(1) != inertia(2)
    assert inertia(np.random.RandomState(4)) == inertia(np.random.RandomState(4))
    assert inertia(np.random.default_rng(4)) == inertia(np.random.default_rng(4))
    assert inertia(None) != inertia(None)


def test_predicts_with_centers_that_the_user_reordered(blobs):
    fitted = KMeans(4, random_state=0).fit(blobs)
    fitted.cluster_centers_ = fitted.cluster_centers_[::-1]
    np.testing.assert_array_equal(fitted.predict(blobs), 3 - fitted.labels_)


def test_warns_as_scikit_learn_does(blobs):
    with pytest.warns(ConvergenceWarning, match="distinct"):
        KMeans(3).fit([[0], [0], [1], [1]])
    with pytest.warns(RuntimeWarning, match="one init"):
        KMeans(2, init=blobs[:2], n_init=5).fit(blobs)


def test_a_failed_fit_changes_nothing(blobs):
    estimator, bad = KMeans(2), np.full((4, 2), np.nan)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(bad)
    with pytest.raises(NotFittedError):
        estimator.predict(blobs)
    labels = estimator.fit_predict(blobs)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(bad)
    np.testing.assert_array_equal(estimator.predict(blobs), labels)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_clusters", 0),
        ("n_clusters", 2.5),
        ("n_clusters", 601),
        ("init", "kmeans"),
        ("n_init", "many"),
        ("max_iter", 2**40),
        ("tol", -1),
        ("tol", float("nan")),
        ("random_state", -1),
        ("algorithm", "full"),
        ("device", "tpu"),
        ("n_threads", 0),
        ("host_memory", "plenty"),
        ("device_memory", 0),
        ("callbacks", [print]),
        ("resume", True),
    ],
)
def test_a_bad_parameter_is_named(blobs, name, value):
    with pytest.raises(InvalidArgument, match=name):
        KMeans(**{name: value}).fit(blobs)
