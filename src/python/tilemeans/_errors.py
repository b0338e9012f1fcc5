"""The library's typed errors, and the classification of other frameworks'."""

import errno

from . import _native


class Error(Exception):
    """Base of the library's errors. The attributes after `kind` describe a call that failed."""

    kind: str = "unknown"
    call: str = ""
    code: int = 0
    device: int | None = None
    requested_bytes: int | None = None
    free_bytes: int | None = None


class InvalidArgument(Error, ValueError):
    """A parameter is out of range, or does not suit the data's shape."""

    kind = "invalid_argument"


class BadInput(Error, ValueError):
    """The contents of the data, a model or a checkpoint cannot be used."""

    kind = "bad_input"


class IoError(Error, OSError):
    """The operating system refused a read or a write."""

    kind = "io"


class OutOfMemory(Error, MemoryError):
    """No plan fits. `kind` is "host_out_of_memory" or "device_out_of_memory"."""

    kind = "host_out_of_memory"
    minimum_bytes: int = 0
    """The smallest budget under which the job runs; 0 if it failed before that was known."""

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.args, vars(self)


class DeviceError(Error, RuntimeError):
    """A GPU failed for a reason other than memory."""


class DeviceFault(DeviceError):
    """The CUDA context is dead, and stays so until the process ends."""

    kind = "device_fault"


class DeviceUnavailable(DeviceError):
    """There is no such GPU, no driver, or no code for it in this build."""

    kind = "device_unavailable"


class LaunchFailure(DeviceError):
    """The GPU refused a kernel's configuration."""

    kind = "launch_failure"


_OUT_OF_MEMORY = ("host_out_of_memory", "device_out_of_memory")
_BY_KIND: dict[str, type[Error]] = {
    error.kind: error
    for error in (InvalidArgument, BadInput, IoError, DeviceFault, DeviceUnavailable, LaunchFailure)
}
_BY_KIND.update(dict.fromkeys(_OUT_OF_MEMORY, OutOfMemory))


def from_native(
    kind: str,
    message: str,
    call: str,
    code: int,
    device: int | None,
    requested_bytes: int | None,
    free_bytes: int | None,
    minimum_bytes: int,
) -> Error:
    error = _BY_KIND.get(kind, DeviceError if call else Error)(message)
    error.kind, error.call, error.code, error.device = kind, call, code, device
    error.requested_bytes, error.free_bytes = requested_bytes, free_bytes
    if isinstance(error, OutOfMemory):
        error.minimum_bytes = minimum_bytes
    return error


def classify_error(message: str) -> str:
    """The kind of an error text from CUDA or a library built on it, such as "device_fault"."""
    return _native.classify_error(message.encode(errors="replace").decode())


def _means_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, Error):
        return error.kind in _OUT_OF_MEMORY
    # The text goes first: Thrust reports a dead context as bad_alloc, which becomes a MemoryError.
    kind = classify_error(str(error))
    if kind != "unknown":
        return kind in _OUT_OF_MEMORY
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or any("OutOfMemory" in base.__name__ for base in type(error).__mro__)
    )


def is_out_of_memory(error: BaseException) -> bool:
    """Whether `error`, or one behind it, means that the host or a GPU ran out of memory.

    It may come from any framework, such as PyTorch, CuPy, JAX or RAPIDS.
    """
    pending: list[object] = [error]
    seen: set[int] = set()
    while pending:
        current = pending.pop()
        if not isinstance(current, BaseException) or id(current) in seen:
            continue
        if _means_out_of_memory(current):
            return True
        seen.add(id(current))
        pending.append(current.__cause__ if current.__suppress_context__ else current.__context__)
        if isinstance(members := getattr(current, "exceptions", None), tuple):
            pending.extend(members)
    return False
