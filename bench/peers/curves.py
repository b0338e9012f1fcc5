"""Shows inertia against time, and how much sooner we reach each peer's inertia."""

from itertools import groupby
from pathlib import Path
from typing import Any

Row = dict[str, Any]
HEADER = (
    "| workload | library | passes | seconds | inertia | wrong labels | we reach it sooner by |\n"
    "|---|---|--:|--:|--:|--:|--:|"
)


def _is_ours(row: Row) -> bool:
    return bool(row["contender"].startswith("tilemeans"))


def _lead(peer: Row, rows: list[Row]) -> str:
    """Over our quickest run that is as good. A hierarchy is compared with a hierarchy."""
    same_kind = "hierarchical" if "hierarchical" in peer["contender"] else ""
    times = [
        row["seconds"]
        for row in rows
        if _is_ours(row) and same_kind in row["contender"] and row["inertia"] <= peer["inertia"]
    ]
    return f"{peer['seconds'] / min(times):.2f}" if times else "not reached"


def table_lines(rows: list[Row]) -> list[str]:
    finished = [row for row in rows if "seconds" in row]
    lines = []
    title = f"{rows[0]['workload']}: {rows[0]['shape']}"
    for row in rows:
        cells = ["", row.get("failure", "").replace("|", "/"), "", "", ""]
        if "seconds" in row:
            cells = [
                str(row["iterations"]),
                f"{row['seconds']:.3g}",
                f"{row['inertia']:.6g}",
                f"{row['wrong_share']:.3%}" if row["wrong_share"] else "0",
                "" if _is_ours(row) else _lead(row, finished),
            ]
        lines.append(f"| {title} | {row['contender']} | {' | '.join(cells)} |")
        title = ""
    return lines


def plot(title: str, by_workload: dict[str, list[Row]], file: Path) -> None:
    """A panel for each workload. Each point is a fit of its own."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

    figure = Figure(figsize=(5 * len(by_workload), 4.4), layout="constrained")
    panels = figure.subplots(1, len(by_workload), squeeze=False)[0]
    for axes, (workload, rows) in zip(panels, by_workload.items(), strict=True):
        finished = [row for row in rows if "seconds" in row]
        least = min((row["inertia"] for row in finished), default=1)
        for contender, group in groupby(finished, lambda row: row["contender"]):
            points = list(group)
            axes.plot(
                [row["seconds"] for row in points],
                [100 * (row["inertia"] / least - 1) for row in points],
                "*-" if _is_ours(points[0]) else "o--",
                markersize=11 if _is_ours(points[0]) else 5,
                label=contender,
            )
        axes.set(xscale="log", xlabel="seconds", ylabel="inertia, % above the least")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_title(f"{workload}: {rows[0]['shape']}", fontsize=10, loc="left")
        axes.grid(alpha=0.3)
    figure.suptitle(title, fontsize=10)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(file, dpi=110)
