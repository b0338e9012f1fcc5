"""PyTorch's and CuPy's arrays on a real GPU."""

import numpy as np
import pytest

from tilemeans import BadInput, InvalidArgument, KMeans, MiniBatchKMeans, faiss
from tilemeans._group import transport_of
from tilemeans._native import Reduction

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("PyTorch sees no GPU", allow_module_level=True)

RNG = np.random.default_rng(0)
# Small whole numbers, which every type holds exactly.
X = RNG.integers(0, 100, (5000, 24)).astype(np.float32)
WEIGHTS = RNG.integers(1, 9, len(X)).astype(np.float32)


def fit(x, weights=None, kind=KMeans, **parameters):
    return kind(20, max_iter=8, random_state=0, **parameters).fit(x, sample_weight=weights)


def assert_same_fit(ours, expected):
    np.testing.assert_array_equal(ours.cluster_centers_, expected.cluster_centers_, strict=True)
    np.testing.assert_array_equal(ours.labels_, expected.labels_, strict=True)
    assert ours.inertia_ == expected.inertia_


@pytest.fixture(params=["torch", "cupy"])
def to_gpu(request):
    if request.param == "cupy":
        return pytest.importorskip("cupy").asarray
    return lambda x: torch.from_numpy(x).cuda()


def on_host(result, like):
    assert type(result) is type(like)
    assert result.device == like.device
    return torch.from_dlpack(result).cpu().numpy()


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int8", "uint8"])
def test_rows_give_the_result_of_the_cpu(to_gpu, dtype):
    x = X.astype(dtype)
    ours, expected = fit(to_gpu(x)), fit(x, device="cpu")
    assert ours.report_.plan.device.startswith("cuda")
    assert_same_fit(ours, expected)
    for count in (1, 200, len(x)):
        np.testing.assert_array_equal(ours.predict(to_gpu(x[:count])), expected.labels_[:count])


def test_a_tensor_that_records_gradients():
    assert_same_fit(fit(torch.from_numpy(X).cuda().requires_grad_()), fit(X, device="cpu"))


@pytest.mark.parametrize("layout", ["rows", "columns", "strided"])
@pytest.mark.parametrize("place", ["cuda", "cpu", "pinned"])
@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_bfloat16(kind, place, layout):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(6000, 48, generator=generator).bfloat16()
    x = x.pin_memory() if place == "pinned" else x.to(place)
    x = {"rows": x, "columns": x.T.contiguous().T, "strided": x[::2, 1::3]}[layout]
    plain = x.float().cpu().numpy()
    ours, expected = fit(x, kind=kind, device="cuda"), fit(plain, kind=kind, device="cpu")
    assert ours.report_.plan.device.startswith("cuda")
    assert_same_fit(ours, expected)
    np.testing.assert_array_equal(ours.predict(x), expected.labels_)
    np.testing.assert_array_equal(ours.transform(x), expected.transform(plain), strict=True)


def test_bfloat16_is_not_widened_as_a_whole():
    x = torch.randn(1_000_000, 128, device="cuda").bfloat16()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    report = fit(x, init="random", n_init=1, device_memory=x.nbytes // 2).report_
    assert torch.cuda.max_memory_allocated() == before
    assert report.plan.device.startswith("cuda")
    assert report.peak_host_bytes < x.nbytes // 2


def test_weights_on_the_gpu(to_gpu):
    ours, expected = fit(to_gpu(X), to_gpu(WEIGHTS)), fit(X, WEIGHTS, device="cpu")
    assert_same_fit(ours, expected)
    assert ours.score(to_gpu(X), sample_weight=to_gpu(WEIGHTS)) == -expected.inertia_
    with pytest.raises(BadInput, match=r"sample_weight\.shape"):
        fit(to_gpu(X), to_gpu(WEIGHTS[1:]))


def test_weights_of_bfloat16():
    weights = torch.from_numpy(WEIGHTS).cuda().bfloat16()
    assert_same_fit(fit(torch.from_numpy(X).cuda(), weights), fit(X, WEIGHTS, device="cpu"))


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_results_go_back_to_the_gpu(to_gpu, kind):
    x = to_gpu(X)
    ours, expected = fit(x, kind=kind, output_type="input"), fit(X, kind=kind, device="cpu")
    pairs = [
        (ours.labels_, expected.labels_),
        (ours.predict(x), expected.labels_),
        (ours.predict(x[:3]), expected.labels_[:3]),
        (ours.transform(x), expected.transform(X)),
        *zip(ours.nearest(x, 3), expected.nearest(X, 3), strict=True),
        (ours.partial_fit(x[:900]).labels_, expected.partial_fit(X[:900]).labels_),
    ]
    for result, wanted in pairs:
        np.testing.assert_array_equal(on_host(result, x), wanted, strict=True)
    assert type(ours.cluster_centers_) is type(ours.predict(X)) is np.ndarray


def test_work_on_a_side_stream_comes_first():
    source = torch.from_numpy(X).cuda()
    x, weights = torch.zeros_like(source), torch.zeros(len(X), device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        busy = torch.ones(8192, 8192, device="cuda")
        for _ in range(10):
            busy = busy @ busy / 8192
        x += source * busy[0, 0]
        labels = on_host(fit(x, output_type="input").labels_, x)
        weights += torch.from_numpy(WEIGHTS).cuda() * (busy @ busy / 8192)[0, 0]
        weighted = fit(x, weights)
    np.testing.assert_array_equal(labels, fit(X, device="cpu").labels_)
    assert_same_fit(weighted, fit(X, WEIGHTS, device="cpu"))


def test_centres_may_be_given_on_the_gpu(to_gpu):
    x = to_gpu(X)
    assert_same_fit(fit(x, init=x[:20]), fit(X, init=X[:20], device="cpu"))
    with pytest.raises(InvalidArgument, match="callable init"):
        fit(x, init=lambda rows, k, random_state: rows[:k])


def test_rows_that_python_reads_in_slices(tmp_path):
    for index, part in enumerate(np.array_split(X, 3)):
        np.save(tmp_path / f"{index}.npy", part)
    assert_same_fit(fit(tmp_path, device="cuda"), fit(X, device="cpu"))


@pytest.mark.parametrize("spherical", [False, True])
def test_faiss_kmeans(spherical):
    assert faiss.get_num_gpus() == torch.cuda.device_count()
    ours, expected = (faiss.Kmeans(24, 10, spherical=spherical, gpu=gpu) for gpu in (True, False))
    assert ours.train(X) == expected.train(X)
    assert ours.index.device.startswith("cuda")
    np.testing.assert_array_equal(ours.centroids, expected.centroids)
    np.testing.assert_array_equal(ours.index.search(X, 3), expected.index.search(X, 3))


def test_a_group_over_nccl(tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    distributed = torch.distributed
    distributed.init_process_group("nccl", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        all_reduce, *place = transport_of(distributed.group.WORLD)
        assert place == [0, 1]
        for reduction in Reduction:
            words = np.array([-(2**63), -1, 2**63 - 1])
            all_reduce(words, reduction)
            assert words.tolist() == [-(2**63), -1, 2**63 - 1]
        ours = KMeans(20, max_iter=8, random_state=0)
        ours.fit(torch.from_numpy(X).cuda(), group=distributed.group.WORLD)
    finally:
        distributed.destroy_process_group()
    assert_same_fit(ours, fit(X, device="cpu"))
