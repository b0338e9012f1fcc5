"""Workers that share a fit, through mpi4py or torch.distributed."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import is_instance
from ._errors import Error, InvalidArgument, is_out_of_memory
from ._native import Reduction

_AllReduce = Callable[[NDArray[np.int64], Reduction], None]


def _mpi_all_reduce(communicator: Any, words: NDArray[np.int64], reduction: Reduction) -> None:
    mpi = sys.modules["mpi4py.MPI"]
    operation = {"sum": mpi.SUM, "bit_or": mpi.BOR, "signed_max": mpi.MAX}[reduction.name]
    buffer = words if reduction is Reduction.signed_max else words.view(np.uint64)
    request = communicator.Iallreduce(mpi.IN_PLACE, buffer, operation)
    # Wait spins, taking the core from a rank that still computes. A nap is a small share of the
    # wait so far, so it adds little to it.
    began = time.monotonic()
    while not request.Test():
        if (waited := time.monotonic() - began) > 200e-6:
            time.sleep(min(waited / 32, 1e-3))


def _torch_all_reduce(group: Any, words: NDArray[np.int64], reduction: Reduction) -> None:
    torch, distributed = sys.modules["torch"], sys.modules["torch.distributed"]
    name = {"sum": "SUM", "bit_or": "BOR", "signed_max": "MAX"}[reduction.name]
    on_host = torch.from_numpy(words)
    if "cpu:" in distributed.get_backend_config(group):
        distributed.all_reduce(on_host, getattr(distributed.ReduceOp, name), group)
        return
    # NCCL takes only GPU memory, and has no bitwise operations.
    on_gpu = on_host.cuda()
    if reduction is Reduction.bit_or:
        parts = [torch.empty_like(on_gpu) for _ in range(group.size())]
        distributed.all_gather(parts, on_gpu, group)
        on_gpu = reduce(or_, parts)
    else:
        distributed.all_reduce(on_gpu, getattr(distributed.ReduceOp, name), group)
    on_host.copy_(on_gpu)


def transport_of(group: Any) -> tuple[_AllReduce, int, int]:
    """The all-reduce, this worker's rank, and the number of workers."""
    if is_instance(group, "mpi4py.MPI", "Comm") and group and not group.Is_inter():
        return partial(_mpi_all_reduce, group), group.Get_rank(), group.Get_size()
    if is_instance(group, "torch.distributed", "ProcessGroup"):
        return partial(_torch_all_reduce, group), group.rank(), group.size()
    raise InvalidArgument(
        "group must be an mpi4py intracommunicator or a torch.distributed group, such as "
        f"torch.distributed.group.WORLD, that this worker belongs to. Got {group!r}."
    )


class Workers:
    """Those of one fit. All make the same calls, and each call raises if another has failed."""

    def __init__(self, group: Any) -> None:
        all_reduce, self._rank, count = transport_of(group)
        self.native = _native.Group(all_reduce, self._rank, count)

    def sum(self, value: int) -> int:
        return self.native.sum(value)

    def any(self, value: bool) -> bool:
        return self.sum(int(value)) > 0

    def from_rank_zero(self, value: int) -> int:
        """For a value that is not negative, of which 63 bits are kept."""
        return self.sum(value % 2**63 if self._rank == 0 else 0)

    @contextmanager
    def sharing_errors(self) -> Iterator[None]:
        """Around what one worker may fail at alone. The others would wait for it for ever."""
        try:
            yield
        except BaseException as error:
            if isinstance(error, Error):
                kind, message = error.kind, str(error)
            else:
                kind = "host_out_of_memory" if is_out_of_memory(error) else "unknown"
                kind = "bad_input" if isinstance(error, ValueError) else kind
                message = f"{type(error).__name__}: {error}"
            self.native.announce_failure(kind, message.encode(errors="replace").decode())
            raise
        self.native.check()

    @contextmanager
    def deferring_ctrl_c(self) -> Iterator[None]:
        """Raised within an all-reduce, it would leave the workers out of step. A second one is."""
        is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not is_usual or threading.current_thread() is not threading.main_thread():
            yield
            return

        def cancel(*_: object) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self.native.cancel()

        signal.signal(signal.SIGINT, cancel)
        try:
            yield
        finally:
            if signal.signal(signal.SIGINT, signal.default_int_handler) is not cancel:
                raise KeyboardInterrupt from None
