"""Rows on disk give the result of the plain array, or an error that says where."""

import gzip
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr
from pyarrow import feather, parquet

from test_inputs import COUNTS, NAMES, assert_same_fit
from tilemeans import BadInput, Files, InvalidArgument, IoError, KMeans, ProductQuantizer

X = COUNTS.astype(np.float32)


def table(x):
    return pa.table(list(x.T), NAMES)


def embeddings(x):
    lists = pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])
    return pa.table({"id": np.arange(len(x)), "e": lists.cast(pa.list_(lists.type.value_type))})


def write_vecs(file, x):
    lengths = np.full((len(x), 1), x.shape[1], "<u4")
    file.write_bytes(np.hstack([lengths.view("u1"), np.ascontiguousarray(x).view("u1")]).tobytes())


def write_bin(file, x):
    file.write_bytes(np.array(x.shape, "<u4").tobytes() + x.tobytes())


def write_stream(file, x):
    with pa.ipc.new_stream(file, table(x).schema) as writer:
        writer.write_table(table(x), max_chunksize=70)


def write_csv(file, x, **options):
    pd.DataFrame(x, columns=NAMES).to_csv(file, index=False, **options)


WRITERS = {
    "x.npy": np.save,
    "fortran.npy": lambda file, x: np.save(file, np.asfortranarray(x)),
    "big-endian.npy": lambda file, x: np.save(file, x.astype(">f4")),
    "x.fvecs": write_vecs,
    "x.bvecs": lambda file, x: write_vecs(file, x.astype("u1")),
    "x.fbin": write_bin,
    "x.i8bin": lambda file, x: write_bin(file, x.astype("i1")),
    "named.parquet": lambda file, x: parquet.write_table(table(x), file, row_group_size=90),
    "named-indexed.parquet": lambda file, x: pd.DataFrame(x, x[:, 0], NAMES).to_parquet(file),
    "lists.parquet": lambda file, x: parquet.write_table(embeddings(x), file, row_group_size=90),
    "named.feather": lambda file, x: feather.write_feather(table(x), file, chunksize=70),
    "named-stream.arrow": write_stream,
    "named.csv": write_csv,
    "named.csv.gz": write_csv,
    "named.tsv": lambda file, x: write_csv(file, x, sep="\t", encoding="utf-8-sig"),
    "bare.csv": lambda file, x: write_csv(file, x, header=False),
}


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("name", WRITERS)
def test_a_file_or_a_folder(name, parts, tmp_path):
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "README.md").touch()
    for index, part in enumerate(np.array_split(X, parts)):
        (tmp_path / f"day={index}").mkdir()
        WRITERS[name](tmp_path / f"day={index}" / name, part)
    path = tmp_path if parts > 1 else str(tmp_path / "day=0" / name)
    fitted = assert_same_fit(path, X.astype(np.float64) if "sv" in name else X)
    names = {"named": NAMES, "lists": ["e[0]", "e[1]", "e[2]"]}.get(name[:5], [])
    assert list(getattr(fitted, "feature_names_in_", [])) == names


def test_more_files_than_stay_open_and_an_empty_one(tmp_path):
    for index, part in enumerate([*np.array_split(X, 100), X[:0]]):
        np.save(tmp_path / f"{index * 7 % 101:03}.npy", part)
    assert_same_fit(tmp_path, np.concatenate([np.load(f) for f in sorted(tmp_path.iterdir())]))


def test_columns_are_matched_by_name(tmp_path):
    parquet.write_table(table(X[:200]), tmp_path / "0.parquet")
    parquet.write_table(table(X[200:]).select([2, 0, 1]), tmp_path / "1.parquet")
    assert_same_fit(tmp_path, X)


@pytest.mark.parametrize("form", ["parquet", "feather", "csv"])
def test_columns_can_be_chosen(form, tmp_path):
    file = tmp_path / f"x.{form}"
    frame = pd.DataFrame(COUNTS, columns=["a", "b", "id"]).assign(town="Ely, Cambs")
    getattr(frame, f"to_{form}")(file)
    fitted = assert_same_fit(Files(file, ["id", "a"]), COUNTS[:, [2, 0]])
    assert list(fitted.feature_names_in_) == ["id", "a"]
    with pytest.raises(BadInput, match=r"no single column 'z' among.*'town'"):
        KMeans(1).fit(Files(file, ["a", "z"]))


@pytest.mark.parametrize("form", ["parquet", "feather"])
def test_typed_text_is_left_out(form, tmp_path):
    frame = pd.DataFrame(X, columns=NAMES).assign(town="Ely", kind=pd.Categorical(["a"] * len(X)))
    getattr(frame, f"to_{form}")(tmp_path / f"x.{form}")
    assert list(assert_same_fit(tmp_path / f"x.{form}", X).feature_names_in_) == NAMES


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,2\n   \n3,4\n",
        "a,b,,\n1,2,,\n3,4,,\n",
        "a,b\n1,2\n3,4\n,\n , \n",
        "town,a,unused,b\nEly,1,,2\nKöln,3,,4\n",
    ],
)
def test_csv_as_spreadsheets_save_it(text, tmp_path):
    (tmp_path / "x.csv").write_text(text, "utf-8")
    fitted = KMeans(1).fit(tmp_path / "x.csv")
    assert fitted.cluster_centers_.tolist() == [[2, 3]]
    assert list(fitted.feature_names_in_) == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n,\n3,4\n", "row 1 .* 'a' is ''"),
        ("a,b\n1,$2\n", "'b' is '\\$2'"),
        ("a,b\n1,true\n", "'b' is 'true'"),
        ("a,b\n1,１\n", "'１'"),  # noqa: RUF001
        ("a,b\nx,y\n", "no column holds"),
        pytest.param(
            "a,b\n" + "1,NA\n" * 300_000 + "1,2\n", "'b' starts as text.* row 300000", id="late"
        ),
    ],
)
def test_what_may_be_numbers_is_not_left_out(text, message, tmp_path):
    (tmp_path / "x.csv").write_text(text, "utf-8")
    with pytest.raises(BadInput, match=message):
        KMeans(1).fit(tmp_path / "x.csv")


def test_a_choice_that_cannot_be_met(tmp_path):
    parquet.write_table(embeddings(X), tmp_path / "x.parquet")
    np.save(tmp_path / "x.npy", X)
    for source, message in [
        (Files(tmp_path / "x.parquet", ["id", "e"]), "must be the only one"),
        (Files(tmp_path / "x.parquet", ["id", "id"]), "distinct names"),
        (Files(tmp_path / "x.npy", ["0"]), "no named columns"),
        ("", "not a path"),
    ]:
        with pytest.raises(ValueError, match=message):
            KMeans(1).fit(source)


def test_the_command_line_reads_the_same_rows(tmp_path, kmeans_cli):
    file, model, labels = (tmp_path / name for name in ("x.parquet", "m.safetensors", "l.npy"))
    parquet.write_table(embeddings(X), file)
    kmeans_cli("fit", file, "-k", 5, "--model", model, "--labels", labels)
    np.testing.assert_array_equal(KMeans.load(model).predict(file), np.load(labels).ravel())


def stored(kind, folder, x, chunks):
    if kind == "zarr":
        array = zarr.open_array(
            folder / "x.zarr", mode="w", shape=x.shape, chunks=chunks, dtype=x.dtype
        )
        array[:] = x
        return array
    layout = {"chunks": chunks, "compression": "lzf"} if kind == "hdf5, chunks" else {}
    return h5py.File(folder / "x.h5", "w").create_dataset("x", data=x, **layout)


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
@pytest.mark.parametrize("kind", ["hdf5", "hdf5, chunks", "zarr"])
def test_hdf5_and_zarr(kind, dtype, tmp_path):
    x = COUNTS.astype(dtype)
    assert_same_fit(stored(kind, tmp_path, x, (130, 2)), x)


@pytest.mark.parametrize("kind", ["hdf5", "hdf5, chunks", "zarr", "folder", "parquet"])
def test_memory_stays_bounded(kind, tmp_path):
    x = np.random.default_rng(0).standard_normal((100_000, 256), dtype=np.float32)
    source = tmp_path
    if kind == "folder":
        for index, part in enumerate(np.array_split(x, 3)):
            np.save(tmp_path / f"{index}.npy", part)
    elif kind == "parquet":
        parquet.write_table(embeddings(x), tmp_path / "x.parquet", use_dictionary=False)
    else:
        source = stored(kind, tmp_path, x, (3000, 256))
    parameters = {"init": x[:4], "max_iter": 1, "host_memory": x.nbytes // 10}
    usual_pool = pa.default_memory_pool()
    pool = pa.proxy_memory_pool(usual_pool)
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        fitted = KMeans(4, **parameters).fit(source)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual_pool)
    assert peak + pool.max_memory() < x.nbytes / 3
    assert fitted.inertia_ == KMeans(4, **parameters).fit(x).inertia_


def test_an_error_in_a_read_reaches_the_caller(tmp_path):
    x = COUNTS.copy()
    x[400, 1] = 2**53 + 1
    with pytest.raises(BadInput, match=r"column 1 holds the integer 9007199254740993"):
        KMeans(2).fit(stored("hdf5", tmp_path, x, None))


def test_what_is_no_matrix_is_refused(tmp_path):
    cube = stored("hdf5", tmp_path, np.zeros((2, 2, 2)), None)
    with pytest.raises(BadInput, match=r"rows x features.*\(2, 2, 2\)"):
        KMeans(1).fit(cube)
    with pytest.raises(BadInput, match=r"group.*\['x'\]"):
        KMeans(1).fit(cube.file)


def npy(x):
    return lambda file: np.save(file, x)


def columns(**values):
    return lambda file: parquet.write_table(pa.table(values), file)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no data files"),
        ({"x.h5": b""}, r"x\.h5.*h5py\.File"),
        ({"a.csv": b"a\n1\n", "a.csv.1": b"a\n1\n"}, r"a\.csv\.1.*no format"),
        ({"a.csv": b"a\n1\n", "_delta_log": b""}, "deleted rows"),
        ({"a.csv": b"a\n1\n", "b.npy": npy(X)}, "an array and a table"),
        ({"a.npy": npy(X), "b.npy": npy(X[:, :2])}, r"b\.npy' has 2 features"),
        ({"a.npy": npy(np.array([["x"]]))}, r"a\.npy' must hold"),
        ({"a.npy": npy(np.array([[None]]))}, r"a\.npy' cannot be read"),
        ({"a.npy": b"\x93NUM"}, r"a\.npy' cannot be read"),
        ({"a.fbin": b"\2\0\0\0\2\0\0\0abcd"}, "do not hold 2 x 2"),
        ({"a.bvecs": b"\2\0\0\0ab\1\0\0\0ab"}, r"row 1 .* has 1 values, not 2"),
        ({"a.fvecs": b""}, "no whole number"),
        ({"a.parquet": b"PAR1 and no more"}, r"a\.parquet' cannot be read"),
        ({"a.parquet": columns(a=[1.0, None])}, r"a\.parquet': row 1 .* 'a' is missing"),
        ({"a.parquet": columns(a=[1], b=["1.5"])}, "'b' is of type string"),
        ({"a.parquet": columns(a=[1], user_id=[7])}, r"'user_id' seems to name.*Files"),
        ({"a.parquet": columns(a=[[1]], b=[[2]])}, "all hold lists"),
        ({"a.parquet": columns(e=[[1], [2], [3, 4]])}, r"row 2 .* 'e' has a list of 2"),
        ({"a.pq": columns(e=[[1]]), "b.pq": columns(e=[[1, 2]])}, r"b\.pq': row 0 .* list of 2"),
        ({"a.pq": columns(a=[1]), "b.pq": columns(a=[1], b=[2])}, r"b\.pq': the columns are"),
        ({"a.pq": columns(a=X[:, 0]), "b.pq": columns(a=[0.1])}, r"b\.pq'.*float64.*float32"),
        ({"a.csv": b"a,b\n"}, "no rows"),
        ({"a.csv": b",a\n0,5\n"}, "column '' seems to name"),
        ({"a.csv": b"0,1\n5,6\n"}, "names or values"),
        ({"a.csv": b"1.5,NA\n5,6\n"}, "names or values"),
        ({"a.csv": b"a,b\n1,2\n3,\n"}, r"row 1 .* 'b' is '', not a number"),
        ({"a.csv": b"a;b\n1,5;2\n"}, "'1,5', not a number"),
        ({"a.csv": b"a,b\n1,2\n3\n"}, "Expected 2 columns"),
        ({"a.csv": b"a\n1e300\n9007199254740993\n"}, "the integer 9007199254740993"),
        ({"a.csv.gz": gzip.compress(b"a\n1\n" + b"2\n" * 99)[:-12]}, r"a\.csv\.gz' cannot be read"),
    ],
)
def test_files_that_cannot_be_used(files, message, tmp_path):
    for name, contents in files.items():
        (contents if callable(contents) else lambda f, c=contents: f.write_bytes(c))(
            tmp_path / name
        )
    with pytest.raises(BadInput, match=message):
        KMeans(1).fit(tmp_path)


def test_what_the_system_refuses_is_an_io_error(tmp_path):
    with pytest.raises(IoError, match=r"absent\.csv.*No such file"):
        KMeans(1).fit(tmp_path / "absent.csv")
    write_csv(tmp_path / "x.csv", X)
    with pytest.raises(IoError, match=r"absent.*spill_dir"):
        KMeans(1, spill_dir=tmp_path / "absent").fit(tmp_path / "x.csv")


def test_other_callers_take_paths_too(tmp_path):
    file = tmp_path / "x.npy"
    np.save(file, X)
    codes = [ProductQuantizer(3, 4, random_state=0).fit(x).encode(x) for x in (file, X)]
    np.testing.assert_array_equal(*codes)
    with pytest.raises(InvalidArgument, match="callable init"):
        KMeans(2, init=lambda x, k, random_state: x[:k]).fit(file)
