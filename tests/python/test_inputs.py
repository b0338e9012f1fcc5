"""Every kind of X gives the result of the plain array."""

import contextlib
import ctypes
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tilemeans import BadInput, DeviceUnavailable, InvalidArgument, KMeans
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
    "polars": lambda x: pl.DataFrame(x, NAMES),
    "polars, chunks": lambda x: pl.from_arrow(chunked(x), rechunk=False).cast({"a": pl.Int32}),
}


def fixed_lists(x):
    return pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])


def lists_in_chunks(x):
    padded = pa.array([x[0, :1], *x])[1:]
    return pa.chunked_array([padded[:0], padded[:7], padded[7:]])


LISTS = {
    "arrow": fixed_lists,
    "arrow, chunks": lists_in_chunks,
    "arrow, tensors": lambda x: pa.FixedShapeTensorArray.from_numpy_ndarray(x[:, :, None]),
    "arrow, table": lambda x: pa.table({"e": lists_in_chunks(x)}),
    "polars, arrays": lambda x: pl.Series("e", x),
    "polars, lists": lambda x: pl.Series("e", x).arr.to_list(),
    "polars, table": lambda x: pl.DataFrame({"e": x}),
    "pandas, arrays": lambda x: pd.Series(list(x)),
    "pandas, arrow": lambda x: pd.Series(pd.arrays.ArrowExtensionArray(lists_in_chunks(x))),
    "pandas, table": lambda x: pd.DataFrame({"e": list(x)}),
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
    named = form.startswith(("pandas", "arrow", "polars"))
    assert list(getattr(fitted, "feature_names_in_", [])) == (NAMES if named else [])


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "uint8", "bool"])
def test_narrow_types_are_clustered_as_float32(dtype):
    x = (COUNTS > 50 if dtype == "bool" else COUNTS).astype(dtype)
    assert_same_fit(x, x.astype(np.float32))
    assert_same_fit(pa.table(list(x.T), NAMES), x.astype(np.float32))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("form", LISTS)
def test_a_column_of_lists(form, dtype):
    plain = COUNTS.astype(dtype)
    fitted = assert_same_fit(LISTS[form](plain), plain)
    names = ["e[0]", "e[1]", "e[2]"] if form.endswith("table") else []
    assert list(getattr(fitted, "feature_names_in_", [])) == names


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_lists_that_cannot_be_used(table):
    assert_same_fit(table({"e": COUNTS.tolist()}), COUNTS)
    for columns, message in [
        ({"e": [[1, 2], [3, 4], [5]]}, r"row 2 .* 'e' has a list of 1, but the first row has 2"),
        ({"e": [[1, 2], None]}, r"row 1 .* 'e' has no list"),
        ({"e": [[], [1]]}, r"row 0 .* 'e' has a list of 0"),
        ({"e": [[1.0, 2.0], [3.0, None]]}, r"(?=.*row 1)(?=.*NaN)"),
        ({"e": [["x"], ["y"]]}, "column 'e'.* numbers"),
        ({"e": [[[1, 2]], [[3, 4]]]}, "column 'e'.* numbers"),
        ({"e": [[1], [2**53 + 1]]}, r"beyond 2\^53"),
        ({"id": [0, 1], "e": [[1], [2]]}, r"only one; pass X\['e'\]"),
    ]:
        with pytest.raises(BadInput, match=message):
            KMeans(1).fit(table(columns))


def test_polars_needs_no_pyarrow(run_python):
    printed = run_python("""
        import sys
        sys.modules["pyarrow"] = None
        import polars as pl
        from tilemeans import KMeans

        for columns in {"a": [1, 3], "b": [2.0, 6.0]}, {"e": [[1, 2], [3, 6]]}:
            print(KMeans(1).fit(pl.DataFrame(columns)).cluster_centers_)
    """)
    assert printed == "[[2. 4.]]\n" * 2


@pytest.mark.parametrize("form", ["fortran", "padded", "reversed", "unaligned"])
def test_bfloat16_is_clustered_as_float32(form, blobs):
    x = blobs.astype(ml_dtypes.bfloat16)
    assert_same_fit(FORMS[form](x), x.astype(np.float32))


def test_tensors_on_the_host(torch_python):
    script = """if True:
        import torch
        from tilemeans import KMeans

        x = torch.randn(300, 8).bfloat16().requires_grad_()[:, ::2]
        weights = torch.rand(300).bfloat16().requires_grad_()
        plain = x.detach().float().numpy()
        ours = KMeans(5, random_state=0, output_type="input").fit(x, sample_weight=weights)
        expected = KMeans(5, random_state=0).fit(plain, sample_weight=weights.tolist())
        assert ours.cluster_centers_.tobytes() == expected.cluster_centers_.tobytes()
        for result, wanted in [
            (ours.labels_, expected.labels_),
            (ours.predict(x), expected.labels_),
            (ours.transform(x), expected.transform(plain)),
            *zip(ours.nearest(x, 2), expected.nearest(plain, 2)),
        ]:
            assert torch.equal(result, torch.from_numpy(wanted))
    """
    subprocess.run([*torch_python, "-c", script], check=True, timeout=300)


def test_results_in_the_library_of_the_input(blobs):
    class Standard(Foreign):
        device = "somewhere"

        def __array_namespace__(self):
            return SimpleNamespace(asarray=lambda values, device: (device, values.tolist()))

    fitted = KMeans(3, output_type="input").fit(Standard(blobs))
    assert fitted.labels_ == ("somewhere", fitted.predict(blobs).tolist())
    with pytest.raises(InvalidArgument, match="cannot make a Foreign"):
        fitted.predict(Foreign(blobs))
    with pytest.raises(InvalidArgument, match="output_type"):
        KMeans(3, output_type="cupy").fit(blobs)


@pytest.mark.parametrize(
    "form",
    ["array", "map", "fortran", "int64", "pandas, mixed", "arrow", "polars", "lists", "bfloat16"],
)
def test_rows_are_not_copied(form, tmp_path):
    x = np.tile(COUNTS.astype(np.float64), (800, 1))
    size = x.nbytes
    if form == "map":
        np.save(tmp_path / "x.npy", x)
        x = np.load(tmp_path / "x.npy", mmap_mode="r")
    elif form == "pandas, mixed":
        x = pd.DataFrame(x, columns=NAMES).astype({"a": "i8"})
    elif form == "lists":
        x = pa.chunked_array(map(fixed_lists, np.split(x.reshape(-1, 30), 2)))
    elif form == "bfloat16":
        x = x.astype(ml_dtypes.bfloat16)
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
        pl.DataFrame({"a": [1, 2, 3], "b": [1, 2, None]}),
        pa.table({"a": [1, 2, 3], "b": [True, False, None]}),
        np.ma.masked_equal([[1, 1], [2, 2], [3, -1]], -1),
    ],
)
def test_a_missing_value_is_placed(x):
    with pytest.raises(BadInput, match=r"(?s)(?=.*NaN)(?=.*row \d)(?=.*column)"):
        KMeans(2).fit(x)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("values", [["x", "y"], np.array([1, 2], "datetime64[ms]")])
def test_a_column_that_is_not_numbers_is_named(table, values):
    with pytest.raises(BadInput, match="column 'odd'"):
        KMeans(1).fit(table({"a": [1, 2], "odd": values}))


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
