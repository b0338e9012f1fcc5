"""One fit across three workers, which real launchers start."""

import os
import sys
from pathlib import Path

import pytest

from conftest import missing
from tilemeans import InvalidArgument, KMeans

SESSION = Path(__file__).with_name("group_session.py")
FINISHED = [f"finished-{rank}" for rank in range(3)]


def test_three_mpi_ranks(run_isolated, tmp_path):
    if not os.environ.get("MPI_HOME"):
        missing("MPI_HOME does not name an MPI")
    home = Path(os.environ["MPI_HOME"])
    run_isolated(
        # Under `-m mpi4py`, a failed assertion ends the other ranks too.
        [home / "bin/mpiexec", "-n", "3", sys.executable, "-m", "mpi4py", SESSION, "mpi"],
        MPI4PY_LIBMPI=str(home / "lib"),
    )
    assert sorted(file.name for file in tmp_path.glob("finished-*")) == FINISHED


def test_three_torchrun_workers(run_isolated, torch_python, tmp_path):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=3", "--master-addr=127.0.0.1"]
    run_isolated([*torch_python, *launcher, SESSION, "torch"], GLOO_SOCKET_IFNAME="lo")
    assert sorted(file.name for file in tmp_path.glob("finished-*")) == FINISHED


def test_something_else_as_a_group_is_refused(blobs):
    with pytest.raises(InvalidArgument, match=r"mpi4py.*torch\.distributed.*'world'"):
        KMeans(2).fit(blobs, group="world")
