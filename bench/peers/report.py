"""Merges a folder of results into results.md, results.png and curves.png."""

import json
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import curves
import workloads
from contenders import CONTENDERS

Row = dict[str, Any]
HEADER = (
    "| workload | library | seconds | time / ours | iterations | peak MiB | inertia / ours "
    "| wrong labels |\n|---|---|--:|--:|--:|--:|--:|--:|"
)
LEGEND = (
    "Peak memory is the growth of the resident size, the rows included. Inertia is recomputed in "
    "float64. Wrong labels are those that are not the nearest of the library's own centroids, "
    "among up to 20,000 rows."
)


def arrange(rows: list[Row]) -> dict[str, dict[str, list[Row]]]:
    """Rows by the setting that they share, then by workload."""
    named = [*workloads.NAMED, None]

    def order(row: Row) -> tuple[object, ...]:
        place = named.index(row["workload"] if row["workload"] in named else None)
        contender = list(CONTENDERS).index(row["contender"])
        passes = row["max_iterations"] or 0
        return row["mode"] == "defaults", -row["threads"], place, row["values"], contender, passes

    sections: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(rows, key=order):
        mode = {
            "curves": "From nothing, seeding included",
            "start": f"Given start, at most {row['max_iterations']} iterations",
            "defaults": "All defaults, seeding included",
        }[row["mode"]]
        sections[f"{mode}: {row['threads']} thread(s), {row['hardware']}"][row["workload"]].append(
            row
        )
    return sections


def table_lines(rows: list[Row]) -> list[str]:
    ours = {r["contender"]: r for r in rows if "seconds" in r}
    lines = []
    title = f"{rows[0]['workload']}: " * (rows[0]["workload"] in workloads.NAMED) + rows[0]["shape"]
    for row in rows:
        base = ours.get("tilemeans-gpu" if CONTENDERS[row["contender"]].gpu else "tilemeans")
        cells = [row.get("failure", "").replace("|", "/"), "", "", "", "", ""]
        if "seconds" in row:
            cells = [
                f"{row['seconds']:.3g}",
                f"{row['seconds'] / base['seconds']:.2f}" if base else "",
                str(row["iterations"] or ""),
                f"{row['peak_bytes'] / 2**20:.0f}",
                f"{row['inertia'] / base['inertia']:.4f}" if base and base["inertia"] else "",
                f"{row['wrong_share']:.3%}" if row["wrong_share"] else "0",
            ]
            if row is base:
                cells[4] = f"({row['inertia']:.6g})"
        lines.append(f"| {title} | {row['contender']} | {' | '.join(cells)} |")
        title = ""
    return lines


def plot(sections: dict[str, dict[str, list[Row]]], file: Path) -> None:
    """One line of dots for each workload, on a logarithmic scale of time."""
    from matplotlib.figure import Figure

    heights = [len(by_workload) + 2 for by_workload in sections.values()]
    figure = Figure(figsize=(9, 0.34 * sum(heights) + 0.6), layout="constrained")
    panels = figure.subplots(len(sections), squeeze=False, height_ratios=heights)[:, 0]
    handles = {}
    for axes, (title, by_workload) in zip(panels, sections.items(), strict=True):
        for place, rows in enumerate(by_workload.values()):
            for row in (row for row in rows if "seconds" in row):
                index = list(CONTENDERS).index(row["contender"])
                handles[index] = axes.scatter(
                    row["seconds"],
                    place,
                    s=170 if row["contender"].startswith("tilemeans") else 45,
                    marker="*osD^v*PX"[index],
                    color=f"C{index}",
                    label=row["contender"],
                    zorder=3,
                )
        axes.set_yticks(range(len(by_workload)), list(by_workload))
        axes.set(
            xscale="log", ylim=(len(by_workload) - 0.5, -0.5), xlabel="seconds (less is better)"
        )
        axes.set_title(title, fontsize=10, loc="left")
        axes.grid(alpha=0.3)
    shown = [handle for _, handle in sorted(handles.items())]
    figure.legend(handles=shown, loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(file, dpi=110)


def write(folder: Path) -> str:
    """Returns the Markdown."""
    found = [json.loads(file.read_text()) for file in folder.glob("*.json")]
    on_curves = arrange([row for row in found if row["mode"] == "curves"])
    sections = arrange([row for row in found if row["mode"] != "curves"])
    lines: list[str] = []
    for some, header, lines_of in (
        (on_curves, curves.HEADER, curves.table_lines),
        (sections, HEADER, table_lines),
    ):
        for title, by_workload in some.items():
            lines += [f"### {title}", "", header]
            lines += [line for rows in by_workload.values() for line in lines_of(rows)]
            lines.append("")
    versions = {row["contender"]: row["version"] for row in found if "version" in row}
    lines += [LEGEND, ""]
    for name, version in sorted(versions.items()):
        contender = CONTENDERS[name]
        remarks = [f"{contender.package} {version}", contender.note]
        remarks.append("computes in float32" if contender.float32_only else "")
        lines.append(f"- {name}: {'; '.join(filter(None, remarks))}")
    text = "\n".join(lines) + "\n"
    (folder / "results.md").write_text(text)
    if sections and find_spec("matplotlib"):
        plot(sections, folder / "results.png")
    if on_curves and find_spec("matplotlib"):
        curves.plot(*next(iter(on_curves.items())), folder / "curves.png")
    return text
