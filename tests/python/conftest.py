import os
import site
import subprocess
import sys
import textwrap
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def blobs() -> np.ndarray:
    """600 x 5 float64 in overlapping groups, so that a fit takes several iterations."""
    rng = np.random.default_rng(3)
    return rng.normal(0, 2, (12, 5))[rng.integers(12, size=600)] + rng.standard_normal((600, 5))


@pytest.fixture
def checkout() -> Path:
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def kmeans_cli() -> Callable[..., None]:
    if "KMEANS_CLI" not in os.environ:
        pytest.skip("KMEANS_CLI does not name the program")

    def run(*arguments: object) -> None:
        subprocess.run([os.environ["KMEANS_CLI"], *map(str, arguments)], check=True)

    return run


@pytest.fixture
def run_python(tmp_path: Path) -> Callable[[str], str]:
    """Runs a script in a fresh interpreter, in the test's folder, and returns what it printed."""

    def run(script: str) -> str:
        command = [sys.executable, "-c", textwrap.dedent(script)]
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=300)

    return run


def missing(reason: str) -> None:
    """CI must have all that the tests need."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def torch_python() -> list[str]:
    """The command for a Python that has PyTorch as well as all that this one has."""
    if python := os.environ.get("TORCH_PYTHON"):
        ours = [os.environ.get("PYTHONPATH"), *site.getsitepackages()]
        return ["env", f"PYTHONPATH={os.pathsep.join(filter(None, ours))}", python]
    if not find_spec("torch"):
        missing("there is no PyTorch, and TORCH_PYTHON names no Python that has it")
    return [sys.executable]


@pytest.fixture
def run_isolated(tmp_path: Path) -> Callable[..., None]:
    """Runs a command in the test's folder, in a network namespace that has only loopback."""
    # The process namespace ends daemons and workers with the command, however that ends.
    isolate = ["unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
    isolate += [] if os.geteuid() == 0 else ["--map-root-user"]
    if subprocess.run([*isolate, "true"], check=False).returncode != 0:
        missing("cannot make a network namespace")

    def run(command: list[object], **variables: str) -> None:
        inside = [sys.executable, Path(__file__).with_name("loopback.py"), *command]
        environment = {**os.environ, "HOME": str(tmp_path), **variables}
        subprocess.run([*isolate, *inside], cwd=tmp_path, env=environment, check=True, timeout=600)

    return run
