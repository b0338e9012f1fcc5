"""Other libraries' arrays, which may be on a GPU: as rows, as weights and as results."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import from_array, is_instance
from ._errors import BadInput, InvalidArgument
from ._native import Options, Rows

_HOST_DEVICES = (1, 3)  # DLPack's codes for ordinary and for pinned memory.
_CUDA_DEVICES = (2, 13)  # For device and for managed memory.
_LEGACY_DEFAULT_STREAM = 1


def is_foreign(x: object) -> bool:
    is_ours = isinstance(x, np.ndarray) or is_instance(x, "pyarrow", "Array")
    return hasattr(x, "__dlpack_device__") and not is_ours


def is_on_gpu(x: Any) -> bool:
    return is_foreign(x) and x.__dlpack_device__()[0] in _CUDA_DEVICES


def _on_device_of(x: Any) -> AbstractContextManager[object]:
    """These export from their current device, and order the stream of that device."""
    context: AbstractContextManager[object] = nullcontext()
    if is_instance(x, "torch", "Tensor"):
        context = sys.modules["torch"].cuda.device(x.device)
    elif is_instance(x, "cupy", "ndarray"):
        context = x.device
    return context


def _export(x: Any) -> object:
    with _on_device_of(x):
        return x.__dlpack__(stream=_LEGACY_DEFAULT_STREAM)


def from_dlpack(x: Any) -> Rows:
    device = x.__dlpack_device__()[0]
    if hasattr(x, "detach"):
        x = x.detach()  # PyTorch will not export a tensor that records gradients.
    if device not in _HOST_DEVICES + _CUDA_DEVICES:
        raise BadInput(f"X is on DLPack device type {device}; copy it to the host or a CUDA device")
    # NumPy does not import bfloat16.
    if device in _HOST_DEVICES and "bfloat16" not in str(getattr(x, "dtype", "")):
        return from_array(np.from_dlpack(x))
    if len(x.shape) != 2:
        raise BadInput(f"X must be rows x features, but its shape is {tuple(x.shape)}")
    return Rows(x.__dlpack__() if device in _HOST_DEVICES else _export(x))


def weights_on_host(weights: Any) -> Any:
    """The library reads weights there, wherever the rows are."""
    if is_instance(weights, "torch", "Tensor"):
        return weights.detach().cpu().double().numpy()
    if not is_on_gpu(weights):
        return weights
    if is_instance(weights, "cupy", "ndarray"):
        return weights.get()
    try:
        return np.from_dlpack(weights, device="cpu")
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BadInput(
            "sample_weight is on a GPU, and its library does not copy it to the host through "
            "DLPack; copy it yourself"
        ) from error


class Destination:
    """Where the results for X go: to NumPy, or to X's own library and device."""

    def __init__(self, output_type: object, x: Any) -> None:
        if str(output_type) not in ("numpy", "input"):
            raise InvalidArgument(
                f"The 'output_type' parameter must be 'numpy' or 'input'. Got {output_type!r}."
            )
        self._like: Any = x if output_type == "input" and is_foreign(x) else None
        self._is_tensor = is_instance(self._like, "torch", "Tensor")
        self._is_cupy = is_instance(self._like, "cupy", "ndarray")
        self._labels: Any = None
        can_make = self._is_tensor or self._is_cupy or hasattr(x, "__array_namespace__")
        if self._like is not None and not can_make:
            raise InvalidArgument(
                f"output_type='input' cannot make a {type(x).__name__}: it needs PyTorch, CuPy "
                "or an array with __array_namespace__"
            )

    def take(self, values: NDArray[Any]) -> Any:
        like = self._like
        if like is None:
            return values
        if self._is_tensor:
            return sys.modules["torch"].from_numpy(values).to(like.device)
        if self._is_cupy:
            with like.device:
                return sys.modules["cupy"].asarray(values)
        return like.__array_namespace__().asarray(values, device=like.device)

    def receive_labels(self, options: Options, count: int) -> None:
        """Has a fit write its labels straight to the GPU, if X's library allows writing."""
        if not (options.labels and (self._is_tensor or self._is_cupy) and is_on_gpu(self._like)):
            return
        library = sys.modules["torch" if self._is_tensor else "cupy"]
        device = {"device": self._like.device} if self._is_tensor else {}
        with _on_device_of(self._like):
            self._labels = library.empty(count, dtype=library.int32, **device)
        options.set_device_labels(_export(self._labels))

    def labels(self, on_host: NDArray[np.int32]) -> Any:
        """A fit's labels, whichever way they came."""
        return self.take(on_host) if self._labels is None else self._labels
