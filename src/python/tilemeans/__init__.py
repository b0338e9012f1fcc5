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
    GpuShare,
    Iteration,
    MethodRate,
    Plan,
    Progress,
    Report,
    Timings,
)
from ._files import Files
from ._many import ManyFits, fit_many
from ._minibatch import MiniBatchKMeans
from ._quantizers import ProductQuantizer, ResidualQuantizer

__version__: str = _native.version()

__all__ = [
    "BadInput",
    "Callback",
    "DeviceError",
    "DeviceFault",
    "DeviceUnavailable",
    "Error",
    "Fallback",
    "Files",
    "FitStart",
    "GpuShare",
    "InvalidArgument",
    "IoError",
    "Iteration",
    "KMeans",
    "LaunchFailure",
    "ManyFits",
    "MethodRate",
    "MiniBatchKMeans",
    "OutOfMemory",
    "Plan",
    "ProductQuantizer",
    "Progress",
    "Report",
    "ResidualQuantizer",
    "Timings",
    "classify_error",
    "fit_many",
    "is_out_of_memory",
]
