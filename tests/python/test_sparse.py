"""SciPy's matrices give the result of their dense form."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from test_inputs import assert_same_fit
from tilemeans import BadInput, KMeans, MiniBatchKMeans, ProductQuantizer, fit_many

RNG = np.random.default_rng(0)
DENSE = RNG.integers(1, 50, (400, 30)) * (RNG.random((400, 30)) < 0.15).astype(np.float64)
DENSE[5] = 0


def with_indices(x, columns, starts):
    x = sparse.csr_array(x)
    x.indices, x.indptr = x.indices.astype(columns), x.indptr.astype(starts)
    return x


def unsorted_and_repeated(x):
    halves = sparse.csr_array(np.hstack([x[:, ::-1], x[:, ::-1]]) / 2)
    width = x.shape[1]
    return sparse.csr_array(
        (halves.data, width - 1 - halves.indices % width, halves.indptr), x.shape
    )


FORMS = {
    "csr": sparse.csr_array,
    "csr matrix": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "lil": sparse.lil_array,
    "wide indices": lambda x: with_indices(x, "i8", "i8"),
    "mixed indices": lambda x: with_indices(x, "i4", "i8"),
    "unsorted and repeated": unsorted_and_repeated,
    "pandas": lambda x: pd.DataFrame(x).astype(pd.SparseDtype(x.dtype, 0)),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(form):
    assert_same_fit(FORMS[form](DENSE), DENSE)


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8", "bool"])
def test_types(dtype):
    assert_same_fit(sparse.csr_array(DENSE.astype(dtype)), DENSE.astype(dtype))


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_every_method(kind):
    weights = RNG.uniform(0, 2, len(DENSE))

    def results(x):
        batches = {"batch_size": 80} if kind is MiniBatchKMeans else {}
        estimator = kind(6, random_state=0, **batches)
        yield estimator.fit_transform(x, sample_weight=weights)
        yield estimator.predict(x[:1])
        yield estimator.score(x, sample_weight=weights)
        yield from estimator.nearest(x, 2)
        yield estimator.partial_fit(x[:50]).cluster_centers_
        yield kind(6, init=x[:6]).fit_predict(x)
        yield kind(6, init=lambda rows, k, random_state: rows[-k:], n_init=1).fit_predict(x)

    for found, expected in zip(results(sparse.csr_array(DENSE)), results(DENSE), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_other_callers():
    x = sparse.csr_array(DENSE)
    many = fit_many([x, DENSE], 4, random_state=0)
    np.testing.assert_array_equal(*many.centroids)
    with pytest.raises(TypeError, match=r"Sparse input is not supported.*toarray"):
        ProductQuantizer(3, 4).fit(x)


def test_rows_are_neither_made_dense_nor_changed():
    rng = np.random.default_rng(0)
    x = sparse.random_array((20_000, 20_000), density=1e-3, format="csr", random_state=rng)
    for array in (x.data, x.indices, x.indptr):
        array.flags.writeable = False
    tracemalloc.start()
    fitted = KMeans(2, init=x[:2], max_iter=2).fit(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.data.nbytes / 2
    assert fitted.report_.peak_host_bytes < 8 * 20_000**2 / 50


@pytest.mark.parametrize(
    ("part", "place", "value", "message"),
    [
        ("data", 1, np.nan, r"(?=.*row 1)(?=.*column 1)(?=.*NaN)"),
        ("indices", 1, 3, r"row 1"),
        ("indices", 1, -1, r"row 1"),
        ("indptr", 1, 3, r"row 1"),
        ("indptr", 3, 4, "damaged"),
    ],
)
def test_a_damaged_matrix(part, place, value, message):
    x = sparse.csr_array(np.eye(3))
    getattr(x, part)[place] = value
    with pytest.raises(BadInput, match=message):
        KMeans(2).fit(x)


def test_values_that_cannot_be_used():
    with pytest.raises(BadInput, match="column 1 holds the integer 9007199254740993"):
        KMeans(1).fit(sparse.csr_array([[0, 2**53 + 1]]))
    with pytest.raises(BadInput, match="complex"):
        KMeans(1).fit(sparse.csr_array([[1j]]))
