"""Reports a fit's metrics and checkpoints to Ray Train or Ray Tune. Needs `tilemeans[ray]`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_type_hints

try:
    from ray import train, tune
except ImportError as error:
    raise ImportError("tilemeans.ray needs Ray: pip install 'ray[train,tune]'") from error

from . import _native
from ._estimator import KMeans
from ._events import Callback, Iteration

__all__ = ["ReportCallback"]

_COUNTS = {name for name, kind in get_type_hints(Iteration).items() if kind is int}


def _train_rank() -> int | None:
    """This worker's rank under Ray Train; None in a Tune trial."""
    try:
        rank: int | None = train.get_context().get_world_rank()
    except DeprecationWarning:  # What Ray Train raises when it is called from a trial.
        return None
    return rank


class ReportCallback(Callback):
    """Reports after every iteration, in a Ray Train worker or a Ray Tune trial.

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
    """

    CHECKPOINT_NAME: str = _native.ReportCallback.default_filename

    def __init__(
        self,
        metrics: str | Sequence[str] | Mapping[str, str] | None = None,
        filename: str = CHECKPOINT_NAME,
        frequency: int = 0,
        checkpoint_at_end: bool = True,
        results_postprocessing_fn: Callable[[dict[str, float]], dict[str, Any]] | None = None,
    ) -> None:
        names = [metrics] if isinstance(metrics, str) else metrics or []
        self._sources = dict(names) if isinstance(names, Mapping) else {n: n for n in names}
        self._settings = (list(self._sources.items()), frequency, checkpoint_at_end, filename)
        self._postprocess = results_postprocessing_fn
        # A wrong setting should fail here, not in every trial.
        _native.ReportCallback(partial(self._report, tune), *self._settings, 0)

    @classmethod
    def get_model(cls, checkpoint: train.Checkpoint, filename: str = CHECKPOINT_NAME) -> KMeans:
        """The model in a checkpoint that was written with the same `filename`."""
        with checkpoint.as_directory() as folder:
            return KMeans.load(Path(folder, filename))

    def _for_native(self) -> object:
        rank = _train_rank()
        report = partial(self._report, tune if rank is None else train)
        return _native.ReportCallback(report, *self._settings, rank or 0)

    def _report(self, library: Any, values: dict[str, float], folder: Path | None) -> None:
        metrics = {
            n: int(v) if self._sources.get(n, n) in _COUNTS else v for n, v in values.items()
        }
        library.report(
            self._postprocess(metrics) if self._postprocess else metrics,
            checkpoint=None if folder is None else library.Checkpoint.from_directory(folder),
        )
