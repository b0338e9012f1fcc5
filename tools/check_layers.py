#!/usr/bin/env python3
"""Checks from the #include lines that code depends only on the layers below its own.

Usage: tools/check_layers.py [ROOT]. The layers are described in docs/architecture.md.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

FRONT_ENDS = ("tools/kmeans-cli/", "src/python/", "src/mpi/")
# From the top down.
LAYERS = (
    "src/io/",
    "src/api/",
    "src/analysis/",
    "src/algorithms/",
    "src/model/",
    "src/runtime/",
    "src/backend/",
    "src/data/",
    "src/base/",
    "kernels/",
    "include/",
)
# Each back end's own folders.
BACK_ENDS = {
    "the CPU back end": ("src/backend/cpu/",),
    "the CUDA back end": ("src/backend/cuda/", "kernels/cuda/"),
}
INCLUDE = re.compile(r'\s*#\s*include\s+["<]((?:src|kernels|tools|tests|bench)/[^">]+)')
SUFFIXES = {".cpp", ".hpp", ".cu", ".cuh", ".h", ".in"}


def layer_of(path: str) -> int | None:
    return next((depth for depth, layer in enumerate(LAYERS) if path.startswith(layer)), None)


def objection(source: str, header: str) -> str | None:
    """Why `source` may not include `header`, or None if it may."""
    if source.startswith(FRONT_ENDS):
        return None if header.startswith(FRONT_ENDS) else "a front end takes public headers only"
    own, other = layer_of(source), layer_of(header)
    if own is None:
        return "its folder is in no layer"
    if other is None or other < own:
        return f"that is above {LAYERS[own]}"
    for name, folders in BACK_ENDS.items():
        if header.startswith(folders) and not source.startswith((*folders, "src/runtime/")):
            return f"only src/runtime/ names {name}"
    if header.startswith("kernels/cpu/") and source.startswith(
        ("src/algorithms/", "kernels/common/", "kernels/cuda/")
    ):
        return "this code runs on every back end"
    return None


def findings(root: Path) -> Iterator[str]:
    for folder in ("include", "kernels", "src", "tools/kmeans-cli"):
        for file in sorted((root / folder).rglob("*")):
            if file.suffix not in SUFFIXES:
                continue
            source = file.relative_to(root).as_posix()
            for number, line in enumerate(file.read_text().splitlines(), 1):
                if (found := INCLUDE.match(line)) and (why := objection(source, found[1])):
                    yield f"{source}:{number}: may not include {found[1]}: {why}"


if __name__ == "__main__":
    checkout = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent
    problems = list(findings(checkout))
    sys.exit("\n".join(problems) if problems else 0)
