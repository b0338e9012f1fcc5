"""tools/check_layers.py objects to each kind of forbidden #include."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools/check_layers.py"


@pytest.mark.parametrize(
    ("source", "header", "objection"),
    [
        ("src/api/a.cpp", "src/data/rows.hpp", ""),
        ("src/runtime/a.cpp", "src/backend/cuda/gpu.hpp", ""),
        ("src/data/a.cpp", "src/runtime/call.hpp", "above src/data/"),
        ("src/algorithms/a.cpp", "src/backend/cuda/gpu.hpp", "only src/runtime/"),
        ("src/algorithms/a.cpp", "kernels/cpu/row_kernels.hpp", "every back end"),
        ("tools/kmeans-cli/a.cpp", "src/base/team.hpp", "public headers"),
        ("src/misc/a.cpp", "src/base/team.hpp", "no layer"),
    ],
)
def test_includes_point_down(tmp_path, source, header, objection):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    run = subprocess.run(
        [sys.executable, SCRIPT, tmp_path], capture_output=True, text=True, check=False
    )
    assert run.returncode == (1 if objection else 0)
    assert objection in run.stderr
