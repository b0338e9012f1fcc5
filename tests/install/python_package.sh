#!/usr/bin/env bash
# usage: python_package.sh PYTHON
# Uses the tilemeans that PYTHON has as a stranger would: from another folder, with no environment
# and so with no compiler.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../.." && pwd -P)
python=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
run() { env -i PATH=/nonexistent "$python" "$@"; }

# shellcheck disable=SC2016  # The backticks are Markdown's.
sed -n '/^```python$/,/^```$/ { /^```/!p }' "$checkout/README.md" >readme.py
grep -q tilemeans readme.py
run readme.py

# What a private C++ runtime could break: streams, threads, and exceptions in both directions.
run - <<'PYTHON'
import numpy as np
import tilemeans

x = np.random.default_rng(0).random((5_000, 16), dtype=np.float32)
fitted = tilemeans.KMeans(n_clusters=50, n_threads=2, device="cpu").fit(x)
fitted.save("model.safetensors")
assert (tilemeans.KMeans.load("model.safetensors").predict(x) == fitted.labels_).all()
try:
    tilemeans.KMeans(n_clusters=50, host_memory=1).fit(x)
except MemoryError:
    pass
else:
    raise SystemExit("a fit in one byte raised nothing")
PYTHON
