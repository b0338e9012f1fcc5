"""Exact k-means that finishes in any memory: a stand-in for scikit-learn's KMeans."""

from . import _native
from ._errors import (
    BadInput,
    DeviceError,
    DeviceFault,
    DeviceUnavailable,
    Error,
    InvalidArgument,
    IoError,
    LaunchFailure,
    OutOfMemory,
    classify_error,
    is_out_of_memory,
)
from ._estimator import KMeans
from ._events import (
    Callback,
    Fallback,
    FitStart,
    Iteration,
    MethodRate,
    Plan,
    Progress,
    Report,
    Timings,
)

__version__: str = _native.version()

__all__ = [
    "BadInput",
    "Callback",
    "DeviceError",
    "DeviceFault",
    "DeviceUnavailable",
    "Error",
    "Fallback",
    "FitStart",
    "InvalidArgument",
    "IoError",
    "Iteration",
    "KMeans",
    "LaunchFailure",
    "MethodRate",
    "OutOfMemory",
    "Plan",
    "Progress",
    "Report",
    "Timings",
    "classify_error",
    "is_out_of_memory",
]
