"""What a fit reports. The native module fills the fields in the order written here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from ._group import Workers


@dataclass(frozen=True)
class GpuShare:
    """One GPU's part of a job that several share."""

    device: str
    rows: int
    rung: str


@dataclass(frozen=True)
class Plan:
    """How a job is laid out on a device. No plan changes a result."""

    device: str
    rung: str
    method: str
    threads: int
    row_tile: int
    centroid_tile: int
    bound_groups: int
    peak_host_bytes: int
    peak_device_bytes: int
    minimum_host_bytes: int
    minimum_device_bytes: int
    shares: tuple[GpuShare, ...] = ()


@dataclass(frozen=True)
class Fallback:
    """A change of plan forced on a running job. `cause` is an error kind."""

    cause: str
    message: str
    before: Plan
    after: Plan


@dataclass(frozen=True)
class Timings:
    init: float
    iterate: float
    total: float


@dataclass(frozen=True)
class MethodRate:
    """How fast one of a GPU's methods was on a slice of the rows."""

    method: str
    pairs_per_second: float


@dataclass(frozen=True)
class Report:
    """How a result came about. Unlike the result, this depends on the machine."""

    plan: Plan
    seconds: Timings
    peak_host_bytes: int
    peak_device_bytes: int
    fallbacks: list[Fallback]
    warnings: list[str]
    race: tuple[MethodRate, ...] = ()
    """The last race between a GPU's methods, with the winner first."""


@dataclass(frozen=True)
class FitStart:
    rows: int
    features: int
    k: int
    plan: Plan
    resumed: bool


@dataclass(frozen=True)
class Progress:
    """How far "scanning", "seeding", "iterating" or "labelling" has come."""

    phase: str
    restart: int
    done: float
    total: float


@dataclass(frozen=True)
class Iteration:
    """One finished iteration, from 1.

    `centroids()` and their clusters' `weights()` work during the callback only.
    """

    restart: int
    iteration: int
    inertia: float
    shift: float
    rows_changed: int
    empty_clusters: int
    skipped_share: float
    seconds: float
    total_seconds: float
    plan: Plan
    centroids: Callable[[], NDArray[np.floating[Any]]] = field(repr=False, compare=False)
    weights: Callable[[], NDArray[np.float64]] = field(repr=False, compare=False)

    def __getstate__(self) -> dict[str, object]:
        # A callback that records events must not make its estimator impossible to pickle or clone.
        return {**vars(self), "centroids": None, "weights": None}


class Callback:
    """Watches a fit, on the thread that called it. An exception ends the fit and is raised."""

    def on_start(self, start: FitStart) -> None:
        """Called once the rows are checked and the plan is made."""

    def on_progress(self, progress: Progress) -> None:
        """Called about ten times a second."""

    def on_iteration(self, iteration: Iteration) -> bool | None:
        """Return True to stop; the fit then gives the best model so far."""
        return None

    def on_fallback(self, fallback: Fallback) -> None:
        """Called when lack of memory or a device failure changes the plan."""

    def on_end(self, estimator: Any) -> None:
        """Called with the fitted estimator."""

    def _for_native(self, workers: Workers | None) -> object:
        """What receives one fit's events, other than `on_end`."""
        return self


class Verbose(Callback):
    def on_iteration(self, iteration: Iteration) -> None:
        print(f"Iteration {iteration.iteration}, inertia {iteration.inertia}.")

    def on_fallback(self, fallback: Fallback) -> None:
        print(f"Now {fallback.after.rung} on {fallback.after.device}: {fallback.message}")
