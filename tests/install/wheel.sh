#!/usr/bin/env bash
# usage: wheel.sh WHEEL
# Checks a manylinux wheel, and uses it in a new virtual environment. Needs auditwheel, and the
# wheel's version of python, on PATH.
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=tools/env/setup.sh
source "$(dirname "$(readlink -f "$0")")/../../tools/env/setup.sh"

wheel=$(readlink -f "$1")
fail() { echo "${wheel##*/}: $1" >&2 && exit 1; }
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

audit=$(auditwheel show "$wheel" | tr '\n' ' ')
[[ $audit =~ following\ +platform\ +tag:\ +\"manylinux_2_([0-9]+)_ ]] || fail "auditwheel says: $audit"
((BASH_REMATCH[1] <= 28)) || fail "needs more than glibc 2.28: $audit"

python -m zipfile --extract "$wheel" .
module=$(echo tilemeans/_native.*.so)
for name in cccl cuda-12 gcc highway nanobind nlohmann_json; do
  diff -r "$root/packaging/licenses/$name" tilemeans-*.dist-info/licenses/$name || fail "lacks $name's licence"
done
if find . -name '*.so*' ! -path "./$module" ! -name 'libhwy-*' | grep .; then
  fail "bundles the libraries above, whose licences it lacks"
fi
if grep -qF "$TILEMEANS_CACHE/cuda" "$module" || readelf --dynamic "$module" | grep -E 'PATH.*(:|\[)/'; then
  fail "looks for libraries in this machine's folders"
fi

cuobjdump=$(conda_prefix tools/env/kernels.yml --no-deps)/bin/cuobjdump
code=$("$cuobjdump" --list-elf "$module" && "$cuobjdump" --list-ptx "$module")
sources=("$root"/kernels/cuda/*.cu)
for kind in sm_{60,70,75,80,90,100,120}.cubin sm_90.ptx; do
  (($(grep -cF ".$kind" <<<"$code") >= ${#sources[@]})) || fail "some kernels lack $kind"
done

python -m venv venv
venv/bin/python -m pip install --quiet --only-binary :all: --no-compile "$wheel"
"$root/tests/install/python_package.sh" "$scratch/venv/bin/python"
echo "${wheel##*/} passed"
