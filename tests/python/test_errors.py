import errno
import pickle

import numpy as np
import pytest

import tilemeans
from tilemeans import KMeans, is_out_of_memory


def test_out_of_memory_names_a_budget_that_works(blobs):
    with pytest.raises(MemoryError) as caught:
        KMeans(9, device="cpu", host_memory=1, random_state=0).fit(blobs)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, tilemeans.OutOfMemory)
    assert (error.kind, str(error)) == ("host_out_of_memory", str(caught.value))
    assert is_out_of_memory(error)

    tight = KMeans(9, device="cpu", host_memory=error.minimum_bytes, random_state=0).fit(blobs)
    ample = KMeans(9, host_memory="1.5 GiB", random_state=0).fit(blobs)
    np.testing.assert_array_equal(tight.cluster_centers_, ample.cluster_centers_)
    assert 0 < tight.report_.peak_host_bytes <= error.minimum_bytes


@pytest.mark.parametrize(
    ("text", "size"), [("7", 7), ("2kB", 2000), ("2k", 2048), ("0.5MiB", 2**19), ("1GB", 10**9)]
)
def test_sizes_have_the_command_lines_units(text, size):
    assert tilemeans._parameters._size("host_memory", text) == size


def test_an_absent_gpu_is_a_typed_error(blobs):
    with pytest.raises(tilemeans.DeviceUnavailable) as caught:
        KMeans(2, device="cuda:99").fit(blobs)
    assert not is_out_of_memory(caught.value)


class OutOfMemoryError(RuntimeError):
    """As PyTorch and CuPy name theirs."""


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB"), True),
        (RuntimeError("CUDA error: out of memory"), True),
        (RuntimeError("CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), True),
        (OutOfMemoryError(), True),
        (MemoryError(), True),
        (OSError(errno.ENOMEM, ""), True),
        (MemoryError("std::bad_alloc: cudaErrorLaunchFailure: unspecified launch failure"), False),
        (RuntimeError("an illegal memory access was encountered"), False),
        (OSError(errno.ENOSPC, "No space left on device"), False),
        (tilemeans.BadInput("column 'out of memory' is not numbers"), False),
        (ValueError("\udcff"), False),
    ],
)
def test_other_frameworks_errors(error, expected):
    assert is_out_of_memory(error) is expected
    wrapper = RuntimeError("the trial failed")
    wrapper.__cause__, error.__context__ = error, wrapper
    assert is_out_of_memory(wrapper) is expected


def test_a_context_that_was_disowned_does_not_count():
    error = KeyError()
    error.__context__ = MemoryError()
    assert is_out_of_memory(error)
    error.__cause__ = None
    assert not is_out_of_memory(error)
