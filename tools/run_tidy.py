"""Run clang-tidy once on each source, skipping those that passed before and have not changed."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nanobind

ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ["TILEMEANS_CACHE"]) / "tidy"
# A line that -H prints for each header opened.
INCLUDED = re.compile(r"^\.+ (.+)\n", re.MULTILINE)


def clang_flags(command: list[str]) -> list[str]:
    """The part of a g++ or nvcc command that decides how the source parses."""
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Wno-unknown-pragmas"]
    words = iter(command[1:])
    for word in words:
        if word in ("-isystem", "-include", "-x"):
            flags += [word, next(words)]
        elif word.startswith(("-I", "-D", "-U", "-isystem", "-fsanitize=")):
            flags.append(word)
    if Path(command[0]).name == "nvcc":
        toolkit = Path(command[0]).resolve().parent.parent
        flags = ["cuda" if flag == "cu" else flag for flag in flags]
        flags += ["--cuda-host-only", "-nocudalib", f"--cuda-path={toolkit}"]
        flags += ["-Wno-unknown-cuda-version", "-isystem", f"{toolkit}/include/cccl"]
    return flags


def read_flags(builds: list[Path]) -> dict[Path, list[str]]:
    """Each source's flags, from the first build that has it; host compilers go before nvcc."""
    entries = [e for b in builds for e in json.loads((b / "compile_commands.json").read_text())]
    commands = [(Path(e["file"]), shlex.split(e["command"])) for e in entries]
    commands.sort(key=lambda pair: Path(pair[1][0]).name == "nvcc")
    return {file: clang_flags(command) for file, command in reversed(commands)}


def flags_outside_builds(known: dict[Path, list[str]]) -> list[str]:
    """For sources that only the wheel, a fuzzer or a consumer project compiles."""
    flags = next(flags for file, flags in known.items() if file.parent == ROOT / "src/base")
    return [*flags, "-isystem", nanobind.include_dir(), "-isystem", sysconfig.get_path("include")]


@functools.cache
def digest(name: str) -> str:
    file = ROOT / name
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""


def tidy(source: Path, flags: list[str], version: str) -> bool:
    name = str(source.relative_to(ROOT))
    identity = json.dumps([name, flags, version, digest(".clang-tidy")]).replace(str(ROOT), "")
    record = PASSED / hashlib.sha256(identity.encode()).hexdigest()
    if record.exists() and all(digest(n) == d for n, d in json.loads(record.read_text()).items()):
        return True

    command = ["clang-tidy", "--quiet", str(source), "--", *flags, "-H"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        print(f"clang-tidy {name}\n{run.stdout}{INCLUDED.sub('', run.stderr)}", flush=True)
        return False

    opened = {source, *(Path(os.path.normpath(path)) for path in INCLUDED.findall(run.stderr))}
    ours = [str(path.relative_to(ROOT)) for path in opened if path.is_relative_to(ROOT)]
    partial = record.with_suffix(f".{os.getpid()}")
    partial.write_text(json.dumps({n: digest(n) for n in ours}))
    partial.replace(record)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, action="append", required=True)
    parser.add_argument("files", type=Path, nargs="+", help="headers are checked where included")
    arguments = parser.parse_args()

    known = read_flags(arguments.build)
    fallback = flags_outside_builds(known)
    sources = [file.resolve() for file in arguments.files if file.suffix in (".cpp", ".cu")]
    for source in [s for s in sources if s.suffix == ".cu" and s not in known]:
        print(f"skipping {source.relative_to(ROOT)}: only a build with nvcc compiles it")
        sources.remove(source)

    version = subprocess.check_output(["clang-tidy", "--version"], text=True)
    PASSED.mkdir(parents=True, exist_ok=True)
    jobs = int(os.environ.get("TILEMEANS_JOBS", len(os.sched_getaffinity(0))))
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = list(pool.map(lambda s: tidy(s, known.get(s, fallback), version), sources))
    print(f"clang-tidy: {sum(outcomes)} of {len(outcomes)} sources are clean")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
