import os
import subprocess
import sys
import textwrap
from collections.abc import Callable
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
