"""Prints the compiled kernels' figures, and holds them to the hard limits and to the baseline.

Run by tools/check-kernels, which provides cuobjdump and the compiler.
"""

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from flow import MMA
from kernels import Kernel, UnreadableError, read_kernels

BASELINE = Path(__file__).with_name("baseline.txt")
SCORES = 128  # A thread's, in one tile.
MOST_FOLD_PER_SCORE = 1.5
MOST_SHARED_BYTES = dict.fromkeys((86, 89, 120), 49 << 10)
FUSED_BLOCKS = 2
FUSED_INSTANCES = [
    f"fused_screen:fused_screen_kernel<{score},{rows_stay}>"
    for score in ("float", "int")
    for rows_stay in ("false", "true")
]


class Figures(NamedTuple):
    registers: int
    shared_bytes: int
    blocks: int
    loop_instructions: int
    fold_instructions: int = 0


Table = dict[str, dict[int, Figures]]  # By kernel, then by card.


def on_cards(kernels: list[Kernel]) -> Iterator[tuple[Kernel, int]]:
    """sm_86 and sm_89 have less room than sm_80, whose code they run unless they have their own."""
    built: dict[str, dict[int, Kernel]] = defaultdict(dict)
    for kernel in kernels:
        built[kernel.name][kernel.architecture] = kernel
    for _, cards in sorted(built.items()):
        for card, older in ((86, 80), (89, 86)):
            if older in cards:
                cards.setdefault(card, cards[older])
        yield from ((cards[card], card) for card in sorted(cards))


def measure(kernel: Kernel, card: int) -> Figures:
    return Figures(
        kernel.registers,
        kernel.static_bytes + kernel.dynamic_bytes(card),
        kernel.blocks(card),
        len(kernel.flow.main_loop()),
        len(kernel.flow.fold()) if kernel.is_fused else 0,
    )


def broken_limits(kernel: Kernel, card: int, figures: Figures) -> Iterator[str]:
    if kernel.spilled_bytes > 0:
        yield f"{kernel.spilled_bytes} bytes of stack or local memory, so it spills"
    if figures.shared_bytes > MOST_SHARED_BYTES.get(card, figures.shared_bytes):
        yield f"{figures.shared_bytes} bytes of shared memory, over {MOST_SHARED_BYTES[card]}"
    if kernel.is_fused:
        if figures.blocks < FUSED_BLOCKS:
            yield f"{figures.blocks} blocks per SM, under {FUSED_BLOCKS}"
        yield from wrong_products(kernel)
        yield from wrong_fold(kernel)


def wrong_products(kernel: Kernel) -> Iterator[str]:
    """The main loop is one chunk, which has two steps of 32 wide mma and 8 ldmatrix."""
    wide = kernel.architecture >= 80
    if "<int," in kernel.name:
        product, count = ("IMMA.16832.S8.S8", 64) if wide else ("IMMA.8816.S8.S8", 256)
    else:
        product, count = ("HMMA.16816.F32", 64) if wide else ("HMMA.1688.F32", 128)
    loop = kernel.flow.main_loop()
    for opcode, meant in ((product, count), ("LDSM.16.M88.4", 16)):
        if (found := len(kernel.flow.matching(opcode, loop))) != meant:
            yield f"{found} {opcode} in the main loop, not {meant}"
    if kernel.flow.matching(MMA) != kernel.flow.matching(product):
        yield f"an mma other than {product}"
    if wide and not kernel.flow.matching(r"LDGSTS\.E\.BYPASS\S*\.128", loop):
        yield "no asynchronous copy in the main loop"


def wrong_fold(kernel: Kernel) -> Iterator[str]:
    fold = kernel.flow.fold()
    # A way that misses some scores, as through a loop that was not unrolled, would look cheap.
    # A minimum of three counts twice.
    minima = sum(len(kernel.flow.matching(opcode, fold)) for opcode in (r"\w+MNMX", r"\w+MNMX3"))
    if not fold:
        yield "no way from the last mma to the next tile avoids enqueue"
    elif minima < SCORES:
        yield f"the way found for the fold has only {minima} minima for {SCORES} scores"
    if (per_score := len(fold) / SCORES) > MOST_FOLD_PER_SCORE:
        yield f"the fold has {per_score:.2f} instructions a score, over {MOST_FOLD_PER_SCORE}"


def missing_instances(table: Table, whole_build: bool) -> Iterator[str]:
    if whole_build or any(name.startswith("fused_screen:") for name in table):
        cards = {card for figures in table.values() for card in figures if card >= 75}
        for name in FUSED_INSTANCES:
            if absent := sorted(cards - table.get(name, {}).keys()):
                yield f"{name} was not compiled for sm_{absent[0]}"
        if not cards:
            yield "no fused screen was compiled for sm_75 or later"


def read_baseline() -> tuple[str, Table]:
    table: Table = {}
    try:
        lines = [line.split() for line in BASELINE.read_text().splitlines() if line[:1] != "#"]
        (_, nvcc), *rows = filter(None, lines)
        for name, *cells in rows:
            pairs = (cell.split("=") for cell in cells)
            table[name] = {int(card): Figures(*map(int, text.split("/"))) for card, text in pairs}
    except (OSError, ValueError, TypeError) as error:
        raise UnreadableError(f"{BASELINE}: {error}; --update on a build rewrites it") from error
    return nvcc, table


def write_baseline(nvcc: str, table: Table) -> None:
    lines = [
        "# Written by tools/check-kernels --update. For each kernel:",
        "# sm=registers/shared bytes/blocks per SM/main loop's instructions[/fold's instructions]",
        f"nvcc {nvcc}",
    ]
    for name, cards in sorted(table.items()):
        cells = (f"{card}={'/'.join(map(str, cards[card]))}" for card in sorted(cards))
        lines.append(" ".join([name, *(cell.removesuffix("/0") for cell in cells)]))
    BASELINE.write_text("\n".join(lines) + "\n")
    print(f"wrote the baseline for nvcc {nvcc}")


def update_baseline(nvcc: str, table: Table, whole_build: bool) -> None:
    if nvcc == "unknown":
        raise UnreadableError("these objects do not name their nvcc, so they cannot be a baseline")
    kept_nvcc, kept = (nvcc, {}) if whole_build else read_baseline()
    if kept_nvcc != nvcc:
        raise UnreadableError(f"the baseline is for nvcc {kept_nvcc}; update it from a whole build")
    files = {name.split(":")[0] for name in table}
    write_baseline(
        nvcc, {n: row for n, row in kept.items() if n.split(":")[0] not in files} | table
    )


def regressions(nvcc: str, table: Table, whole_build: bool) -> Iterator[str]:
    baseline_nvcc, baseline = read_baseline()
    if baseline_nvcc != nvcc:
        print(f"the baseline is for nvcc {baseline_nvcc}, not {nvcc}: only the hard limits apply")
        return
    for name in sorted(baseline.keys() - table.keys() if whole_build else ()):
        yield f"{name} is in the baseline, but not in the build"
    for name, cards in table.items():
        if name not in baseline:
            yield f"{name} is not in the baseline"
            continue
        for card in sorted(cards.keys() & baseline[name].keys()):
            both = zip(Figures._fields, cards[card], baseline[name][card], strict=True)
            for field, now, was in both:
                if now < was if field == "blocks" else now > was:
                    yield f"{name} on sm_{card}: {now} {field.replace('_', ' ')}, baseline {was}"


def check(objects: list[Path], update: bool, whole_build: bool) -> list[str]:
    with ThreadPoolExecutor(int(os.environ.get("TILEMEANS_JOBS") or os.cpu_count() or 1)) as pool:
        kernels = [kernel for some in pool.map(read_kernels, objects) for kernel in some]
    versions = sorted({kernel.nvcc for kernel in kernels})
    if len(versions) != 1:
        raise UnreadableError(f"mixed nvcc versions {versions}" if kernels else "found no kernels")
    table: Table = defaultdict(dict)
    failures: list[str] = []
    width = max(len(kernel.name) for kernel in kernels)
    print(f"{'kernel':{width}}  sm registers static dynamic blocks spilled  loop fold/score")
    for kernel, card in on_cards(kernels):
        figures = table[kernel.name][card] = measure(kernel, card)
        print(
            f"{kernel.name:{width}} {card:3} {kernel.registers:9} {kernel.static_bytes:6}"
            f" {kernel.dynamic_bytes(card):7} {figures.blocks:6} {kernel.spilled_bytes:7}"
            f" {figures.loop_instructions:5}"
            + (f" {figures.fold_instructions / SCORES:10.2f}" if kernel.is_fused else "")
        )
        failures += (
            f"{kernel.name} on sm_{card}: {x}" for x in broken_limits(kernel, card, figures)
        )
    failures += missing_instances(table, whole_build)
    if update:
        update_baseline(versions[0], table, whole_build)
    elif worse := list(regressions(versions[0], table, whole_build)):
        failures += (f"{line} (--update accepts this)" for line in worse)
    print(f"{len(table)} kernels, {len(failures)} failures")
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true")
    parser.add_argument("--whole-build", action="store_true")
    parser.add_argument("objects", nargs="+", type=Path)
    try:
        failures = check(**vars(parser.parse_args()))
    except UnreadableError as error:
        print(f"check-kernels: {error}", file=sys.stderr)
        return 2
    for failure in failures:
        print(f"FAILED: {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
