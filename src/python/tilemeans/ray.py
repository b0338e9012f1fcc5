"""Reports a fit's metrics and checkpoints to Ray Train or Ray Tune. Needs `tilemeans[ray]`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

try:
    from ray import train, tune
    from ray.train.collective import broadcast_from_rank_zero
except ImportError as error:
    raise ImportError("tilemeans.ray needs Ray: pip install 'ray[train,tune]'") from error

from . import _native
from ._errors import InvalidArgument
from ._estimator import KMeans
from ._events import Callback, Iteration
from ._group import Workers

__all__ = ["ReportCallback"]

_COUNTS = {name for name, kind in get_type_hints(Iteration).items() if kind is int}


def _train_rank() -> int | None:
    """This worker's rank under Ray Train; None in a Tune trial."""
    try:
        rank: int | None = train.get_context().get_world_rank()
    except DeprecationWarning:  # What Ray Train raises when it is called from a trial.
        return None
    return rank


def _tell_if_rank_zero_reports(reports: bool) -> bool:
    """Waits for all of Ray Train's workers, and gives each what rank 0 passed."""
    return (
        reports
        if train.get_context().get_world_size() == 1
        else bool(broadcast_from_rank_zero(reports))
    )


class ReportCallback(Callback):
    """Reports after every iteration, in a Ray Train worker or a Ray Tune trial.

    Ray Train needs equally many reports from all workers, and keeps rank 0's metrics. So the others
    report whenever rank 0 does, however many iterations their own fits take.

    Parameters
    ----------
    metrics : str, list, dict or None
        Fields of `tilemeans.Iteration`: one, a list, or {"new name": "field"}. None is all.
    filename : str
        The model's name inside a checkpoint.
    frequency : int
        Iterations per checkpoint; 0 is never. Only rank 0 writes.
    checkpoint_at_end : bool
        Report a checkpoint of the final model, unless the last iteration already did.
    results_postprocessing_fn : callable or None
        Takes the chosen metrics and returns what to report.
    report_every : int
        Iterations per report. Checkpoints and the end are always reported.
    """

    CHECKPOINT_NAME: str = _native.ReportCallback.default_filename

    _report_every = 1
    # Of the running fit.
    _steps = 0
    _latest: dict[str, float] | None = None
    _is_latest_reported = True
    _has_rank_zero_ended = False

    def __init__(
        self,
        metrics: str | Sequence[str] | Mapping[str, str] | None = None,
        filename: str = CHECKPOINT_NAME,
        frequency: int = 0,
        checkpoint_at_end: bool = True,
        results_postprocessing_fn: Callable[[dict[str, float]], dict[str, Any]] | None = None,
        report_every: int = 1,
    ) -> None:
        if report_every < 1:
            raise InvalidArgument(f"report_every must be at least 1, not {report_every}")
        self._report_every = report_every
        names = [metrics] if isinstance(metrics, str) else metrics or []
        self._sources = dict(names) if isinstance(names, Mapping) else {n: n for n in names}
        self._settings = (list(self._sources.items()), frequency, checkpoint_at_end, filename)
        self._postprocess = results_postprocessing_fn
        # A wrong setting should fail here, not in every trial.
        _native.ReportCallback(partial(self._take_step, None, None), *self._settings, 0)

    @classmethod
    def get_model(cls, checkpoint: train.Checkpoint, filename: str = CHECKPOINT_NAME) -> KMeans:
        """The model in a checkpoint that was written with the same `filename`."""
        with checkpoint.as_directory() as folder:
            return KMeans.load(Path(folder, filename))

    def on_end(self, estimator: KMeans) -> None:
        rank = _train_rank()
        if rank:
            while not self._has_rank_zero_ended:
                self._report(rank, None)
        else:
            if not self._is_latest_reported:
                self._report(rank, None)
            if rank == 0:
                _tell_if_rank_zero_reports(False)
        self._steps, self._latest = 0, None
        self._is_latest_reported, self._has_rank_zero_ended = True, False

    def _for_native(self, workers: Workers | None) -> object:
        rank = _train_rank()
        take_step = partial(self._take_step, rank, None if rank is None else workers)
        return _native.ReportCallback(take_step, *self._settings, rank or 0)

    def _take_step(
        self,
        rank: int | None,
        workers: Workers | None,
        values: dict[str, float],
        folder: Path | None,
    ) -> None:
        self._steps += 1
        self._latest, self._is_latest_reported = values, False
        # Other ranks get no folder, but should not keep rank 0 waiting with its own.
        frequency = self._settings[1] if rank else 0
        is_due = any(n > 0 and self._steps % n == 0 for n in (self._report_every, frequency))
        is_due = is_due or folder is not None
        if workers is not None:
            # Or one would wait in Ray for another that waits in the fit.
            is_due = workers.any(is_due)
        if is_due and not self._has_rank_zero_ended:
            self._report(rank, folder)

    def _report(self, rank: int | None, folder: Path | None) -> None:
        if rank is not None and not _tell_if_rank_zero_reports(True):
            self._has_rank_zero_ended = True
            return
        library = tune if rank is None else train
        checkpoint = None if folder is None else library.Checkpoint.from_directory(folder)
        library.report(self._metrics(), checkpoint=checkpoint)
        self._is_latest_reported = True

    def _metrics(self) -> dict[str, Any]:
        if self._latest is None:
            return {}
        metrics = {
            n: int(v) if self._sources.get(n, n) in _COUNTS else v for n, v in self._latest.items()
        }
        return self._postprocess(metrics) if self._postprocess else metrics
