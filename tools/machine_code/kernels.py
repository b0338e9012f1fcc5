"""The kernels in an object file, and what they take of a multiprocessor."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from flow import Flow

ROOT = Path(__file__).resolve().parents[2]


class Multiprocessor(NamedTuple):
    shared_kib: int
    threads: int
    blocks: int


CARDS = {
    60: Multiprocessor(64, 2048, 32),
    61: Multiprocessor(96, 2048, 32),
    70: Multiprocessor(96, 2048, 32),
    75: Multiprocessor(64, 1024, 16),
    80: Multiprocessor(164, 2048, 32),
    86: Multiprocessor(100, 1536, 16),
    87: Multiprocessor(164, 1536, 16),
    89: Multiprocessor(100, 1536, 24),
    90: Multiprocessor(228, 2048, 32),
    100: Multiprocessor(228, 2048, 32),
    120: Multiprocessor(100, 1536, 24),
}

DYNAMIC_BYTES_PROGRAM = """
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include "kernels/cuda/screen_layout.hpp"
using namespace tilemeans::detail;
int main(int, char** arguments) {
  const FusedRoom room{std::atoi(arguments[1]), std::atoi(arguments[2]) >= 80};
  int most[2]{};
  const auto widest = operand_bytes(Operand::half, most_half_features);
  for (int width = step_bytes; width <= widest; width += step_bytes) {
    const FusedLayout layout = room.layout(width);
    most[layout.rows_stay] = std::max(most[layout.rows_stay], layout.bytes());
  }
  std::printf("%d %d", most[0], most[1]);
}
"""


class UnreadableError(Exception):
    """Nothing can be said about the kernels."""


def run(*command: str | Path, given: str = "") -> str:
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    if done.returncode != 0:
        raise UnreadableError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


@cache
def fused_dynamic_bytes() -> dict[tuple[int, bool], int]:
    """The most for any width, by the card and by whether rows stay."""
    most = {}
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "dynamic_bytes")
        compiler = os.environ.get("CXX", "g++"), "-std=c++20", f"-I{ROOT}", f"-I{ROOT}/include"
        run(*compiler, "-xc++", "-", "-o", program, given=DYNAMIC_BYTES_PROGRAM)
        for card, limits in CARDS.items():
            sizes = run(program, str(limits.shared_kib << 10), str(card)).split()
            most[card, False], most[card, True] = map(int, sizes)
    return most


@dataclass
class Kernel:
    name: str  # With its file, as in recheck:nearest_kernel<float>.
    architecture: int
    nvcc: str
    threads: int
    registers: int
    static_bytes: int
    spilled_bytes: int  # All of the stack and local memory.
    flow: Flow

    @property
    def is_fused(self) -> bool:
        return ":fused_screen_kernel<" in self.name and self.architecture >= 75

    def dynamic_bytes(self, card: int) -> int:
        return fused_dynamic_bytes()[card, self.name.endswith(",true>")] if self.is_fused else 0

    def blocks(self, card: int) -> int:
        """On one multiprocessor, by the rules of CUDA's occupancy calculator."""
        limits = CARDS[card]
        warps = round_up(self.threads, 32) // 32
        parts = 2 if card == 60 else 4  # A warp's registers lie in one of them.
        warps_with_registers = 65536 // parts // round_up(32 * self.registers, 256) * parts
        shared = self.static_bytes + self.dynamic_bytes(card)
        shared = round_up(shared + 1024, 128) if card >= 80 else round_up(max(shared, 1), 256)
        return min(
            limits.blocks,
            min(limits.threads // 32, warps_with_registers) // warps,
            (limits.shared_kib << 10) // shared,
        )


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def sections(text: str, heading: str) -> Iterator[tuple[str, str]]:
    """What each heading's one group matched, and the text up to the next."""
    parts = re.split(heading, text, flags=re.MULTILINE)
    return zip(parts[1::2], parts[2::2], strict=True)


def dump(path: Path, heading: str, *options: str) -> dict[tuple[int, str], str]:
    """A listing of cuobjdump's, by architecture and mangled name."""
    return {
        (int(architecture), name): text
        for architecture, code in sections(run("cuobjdump", *options, path), r"^arch = sm_(\d+)")
        for name, text in sections(code, heading)
    }


def short_name(mangled: str) -> str:
    name = re.sub(r"^void |\(anonymous namespace\)::|\w+::", "", run("c++filt", mangled))
    return name[: name.rindex("(")].replace(", ", ",").replace(" >", ">").replace(" ", "_")


def read_kernels(path: Path) -> list[Kernel]:
    """Ours only: CUB's are tuned by NVIDIA, and left alone."""
    usages = dump(path, r"^ Function (\S+):", "--dump-resource-usage")
    ours = {name for _, name in usages if name.startswith("_ZN9tilemeans")}
    names = {name: short_name(name) for name in ours}
    if not names:
        return []
    sass: dict[tuple[int, str], str] = {}
    # CUDA 13's nvdisasm cannot read older code, whose main loop is then given as 0.
    for architecture in {architecture for architecture, _ in usages if architecture >= 75}:
        sass |= dump(path, r"Function : (\S+)", "--dump-sass", "-arch", f"sm_{architecture}")
    attributes = dump(path, r"^\.nv\.info\.(\S+)$", "--dump-elf")
    # The object's own compiler, which need not be the one on PATH.
    nvcc = re.search(r"release [\d.]+, V([\d.]+)", run("cuobjdump", "--dump-elf", path))
    launches = (ROOT / "kernels/cuda/launch.cuh").read_text()
    usual_threads = re.findall(r"int block_threads = (\d+);", launches)[0]

    kernels = []
    for key, usage in usages.items():
        architecture, mangled = key
        if mangled not in names:
            continue
        if architecture not in CARDS:
            raise UnreadableError(f"sm_{architecture} is not among the CARDS of {__file__}")
        used = {field: int(value) for field, value in re.findall(r"(\w+):(\d+)", usage)}
        bound = re.search(r"EIATTR_MAX_THREADS\s+Format:\s+\w+\s+Value:\s+(\w+)", attributes[key])
        kernels.append(
            Kernel(
                name=f"{path.name.split('.')[0]}:{names[mangled]}",
                architecture=architecture,
                nvcc=nvcc[1] if nvcc else "unknown",
                threads=int(bound[1] if bound else usual_threads, 0),
                registers=used["REG"],
                # From sm_90 on the figure includes the KiB that CUDA keeps for each block.
                static_bytes=max(used["SHARED"] - (1024 if architecture >= 90 else 0), 0),
                spilled_bytes=used["STACK"] + used["LOCAL"],
                flow=Flow(sass[key] if architecture >= 75 else ""),
            )
        )
    return kernels
