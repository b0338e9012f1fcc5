"""Real Ray, in a network namespace that has only loopback."""

import re
from pathlib import Path

import pytest

pytest.importorskip("ray")

from tilemeans import InvalidArgument
from tilemeans.ray import ReportCallback


def test_bad_settings_fail_at_once():
    with pytest.raises(InvalidArgument, match="inertai"):
        ReportCallback(metrics="inertai")
    with pytest.raises(InvalidArgument, match="frequency"):
        ReportCallback(frequency=-1)
    with pytest.raises(InvalidArgument, match="report_every"):
        ReportCallback(report_every=0)


def test_tune_and_train(checkout, run_isolated, torch_python, tmp_path):
    page = (checkout / "docs/python.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    examples = [block for block in blocks if "tilemeans.ray" in block]
    assert examples
    (tmp_path / "example.py").write_text("\n".join(examples))

    run_isolated(
        [*torch_python, Path(__file__).with_name("ray_session.py")],
        GLOO_SOCKET_IFNAME="lo",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.2",
    )
    assert (tmp_path / "finished").exists()
