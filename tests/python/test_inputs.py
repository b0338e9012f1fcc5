"""Every kind of X gives the result of the plain array."""

import contextlib
import ctypes
import sys
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from tilemeans import BadInput, DeviceUnavailable, KMeans
from tilemeans._data import as_rows

NAMES = ["a", "b", "c"]
COUNTS = np.random.default_rng(0).integers(0, 100, (500, 3))


def unaligned(x):
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[:] = x
    return moved


def chunked(x):
    columns = [[x[:0, j], x[: 7 + j, j], x[7 + j : 7 + j, j], x[7 + j :, j]] for j in range(3)]
    return pa.table([pa.chunked_array(chunks) for chunks in columns], NAMES)


class Foreign:
    """Another library's array, seen through DLPack alone. It can claim to be on a GPU."""

    def __init__(self, array, device_type=1):
        self.array, self.shape, self.device_type = array, array.shape, device_type

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, *, stream=None, **_):
        self.stream = stream
        capsule = self.array.__dlpack__()
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(tensor + 8).value = self.device_type
        return capsule


FORMS = {
    "fortran": np.asfortranarray,
    "padded": lambda x: np.repeat(np.repeat(x, 2, 0), 2, 1)[::2, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "big-endian": lambda x: x.astype(">f8"),
    "int64": lambda x: x.astype(np.int64),
    "uint16": lambda x: x.astype(np.uint16),
    "objects": lambda x: x.astype(object),
    "lists": lambda x: x.tolist(),
    "dlpack": Foreign,
    "pandas": lambda x: pd.DataFrame(x, columns=NAMES),
    "pandas, mixed": lambda x: pd.DataFrame(x, columns=NAMES).astype({"a": "i4", "b": "f2"}),
    "pandas, nullable": lambda x: pd.DataFrame(x, columns=NAMES).astype("Int64"),
    "arrow": lambda x: pa.table(list(x.T), NAMES),
    "arrow, chunks": chunked,
    "arrow, batch": lambda x: pa.record_batch(list(x.T.astype(np.int32)), NAMES),
}


def assert_same_fit(x, plain):
    ours, expected = (KMeans(7, random_state=0).fit(data) for data in (x, plain))
    np.testing.assert_array_equal(ours.cluster_centers_, expected.cluster_centers_, strict=True)
    np.testing.assert_array_equal(ours.predict(x), expected.labels_)
    np.testing.assert_array_equal(ours.transform(x), expected.transform(plain), strict=True)
    assert ours.inertia_ == expected.inertia_
    return ours


@pytest.mark.parametrize("form", FORMS)
def test_float64_forms(form):
    plain = COUNTS.astype(np.float64)
    fitted = assert_same_fit(FORMS[form](plain), plain)
    named = form.startswith(("pandas", "arrow"))
    assert list(getattr(fitted, "feature_names_in_", [])) == (NAMES if named else [])


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "uint8", "bool"])
def test_narrow_types_are_clustered_as_float32(dtype):
    x = (COUNTS > 50 if dtype == "bool" else COUNTS).astype(dtype)
    assert_same_fit(x, x.astype(np.float32))
    assert_same_fit(pa.table(list(x.T), NAMES), x.astype(np.float32))


@pytest.mark.parametrize("form", ["array", "map", "fortran", "int64", "pandas, mixed", "arrow"])
def test_rows_are_not_copied(form, tmp_path):
    x = np.tile(COUNTS.astype(np.float64), (800, 1))
    size = x.nbytes
    if form == "map":
        np.save(tmp_path / "x.npy", x)
        x = np.load(tmp_path / "x.npy", mmap_mode="r")
    elif form == "pandas, mixed":
        x = pd.DataFrame(x, columns=NAMES).astype({"a": "i8"})
    elif form != "array":
        x = FORMS[form](x)
    arrow_before = pa.total_allocated_bytes()
    tracemalloc.start()
    fitted = KMeans(3, max_iter=2, host_memory=size // 2).fit(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak + pa.total_allocated_bytes() - arrow_before < size / 10
    assert fitted.report_.peak_host_bytes <= size // 2


@pytest.mark.parametrize(
    "x",
    [
        pd.DataFrame({"a": [1, 2, 3], "b": [1, 2, np.nan]}),
        pd.DataFrame({"a": [1, 2, 3], "b": pd.array([1, 2, None], "Int64")}),
        pa.table({"a": [1, 2, 3], "b": [1, 2, None]}),
        pa.table({"a": [1, 2, 3], "b": [True, False, None]}),
        np.ma.masked_equal([[1, 1], [2, 2], [3, -1]], -1),
    ],
)
def test_a_missing_value_is_placed(x):
    with pytest.raises(BadInput, match=r"(?s)(?=.*NaN)(?=.*row \d)(?=.*column)"):
        KMeans(2).fit(x)


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
@pytest.mark.parametrize("values", [["x", "y"], np.array([1, 2], "datetime64[s]")])
def test_a_column_that_is_not_numbers_is_named(table, values):
    with pytest.raises(BadInput, match="column 'odd'"):
        KMeans(1).fit(table({"a": [1, 2], "odd": values}))


@pytest.mark.parametrize(
    "x", [sparse.csr_array(COUNTS), pd.DataFrame.sparse.from_spmatrix(sparse.csr_matrix(COUNTS))]
)
def test_sparse_input_is_refused(x):
    with pytest.raises(TypeError, match=r"Sparse input is not supported.*toarray"):
        KMeans(2).fit(x)


def test_a_gpu_array_goes_to_the_gpu_back_end():
    # The claim is false, so where there is no GPU to check it with, the rows are never read.
    x = Foreign(COUNTS.astype(np.float32), device_type=2)
    if KMeans(1).fit(np.zeros((10**5, 64))).report_.plan.device != "cpu":
        pytest.skip("there is a GPU")
    with pytest.raises(DeviceUnavailable):
        KMeans(2).fit(x)
    assert x.stream == 1


def test_a_tensor_is_exported_under_its_own_device(monkeypatch):
    current = [0]

    @contextlib.contextmanager
    def use_device(device):
        current.append(device)
        yield
        current.pop()

    class Tensor(Foreign):
        device = 1

        def __dlpack__(self, **options):
            if current[-1] != self.device:
                raise BufferError("Can't export tensors on a different CUDA device index")
            return super().__dlpack__(**options)

    torch = SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(device=use_device))
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert as_rows(Tensor(COUNTS.astype(np.float32), device_type=2)).features == 3
    assert current == [0]


def test_unusable_gpu_arrays_are_refused():
    with pytest.raises(BadInput, match="must be of float64"):
        KMeans(2).fit(Foreign(COUNTS, device_type=2))
    with pytest.raises(BadInput, match="rows x features"):
        KMeans(2).fit(Foreign(COUNTS[0], device_type=2))
    with pytest.raises(BadInput, match="device type 10"):
        KMeans(2).fit(Foreign(COUNTS, device_type=10))


def test_a_real_gpu_array():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    plain = COUNTS.astype(np.float32)
    assert_same_fit(torch.from_numpy(plain).cuda().requires_grad_(), plain)
