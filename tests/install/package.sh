#!/usr/bin/env bash
# usage: package.sh BUILD_FOLDER install|cpack
# Installs or packs a build, moves the outcome elsewhere, and uses it as a stranger would.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../.." && pwd -P)
build=$(cd "$1" && pwd -P)
setting() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }
fail() { echo "$1" >&2 && exit 1; }
cmake=$(setting CMAKE_COMMAND)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

if [[ $2 == cpack ]]; then
  "$(setting CMAKE_CPACK_COMMAND)" --config "$build/CPackConfig.cmake" -B packed
  mkdir first
  tar -xf packed/tilemeans-*.tar.gz -C first --strip-components=1
else
  "$cmake" --install "$build" --prefix first >/dev/null
fi
mv first prefix
unset CMAKE_PREFIX_PATH LD_LIBRARY_PATH

if grep -rlF -e "$checkout" -e "$build" --include='*.cmake' prefix; then
  fail "the files above name the checkout"
fi
for binary in prefix/lib*/libtilemeans*.so prefix/bin/*; do
  [[ -e $binary ]] || continue
  if ldd "$binary" | grep '=>' | grep -vE "=> ($scratch/|(/usr)?/lib)"; then
    fail "$binary needs the libraries above, which are neither installed nor the system's"
  fi
done

licenses=prefix/share/doc/tilemeans/licenses
[[ -s $licenses/highway/LICENSE ]] || fail "Highway's licence is missing"
if [[ $(setting TILEMEANS_GPU) == cuda ]]; then
  compgen -G "$licenses/cuda-*/LICENSE" >/dev/null || fail "the CUDA runtime's licence is missing"
fi
for library in prefix/lib*/tilemeans/*; do
  [[ -e $library && $library != */libtilemeans* ]] || continue
  texts=$(grep -wF "${library##*/}" $licenses/bundled/INDEX.txt | cut -f 1) || true
  [[ -n $texts && -n $(find "$licenses/bundled/$texts" -type f -size +0) ]] ||
    fail "$library has no licence text"
done

# <tilemeans/mpi.hpp> is compiled by its user, and needs one internal.
if nm --dynamic --defined-only --demangle prefix/lib*/libtilemeans*.so | grep -E '^[0-9a-f]+ ' |
  grep -vE ' tilemeans::detail::fit_together\(' |
  grep -vE '^\w+ \w ((typeinfo|typeinfo name|vtable) for )?tilemeans::(io::)?([A-Z]|\w+[([])'; then
  fail "the symbols above are exported but not public"
fi

mkdir consumer
cp -r "$checkout/data" consumer
"$cmake" -S "$checkout/tests/install/consumer" -B consumer -DCMAKE_PREFIX_PATH="$scratch/prefix" \
  -G "$(setting CMAKE_GENERATOR)" -DCMAKE_MAKE_PROGRAM="$(setting CMAKE_MAKE_PROGRAM)" \
  -DCMAKE_CXX_COMPILER="$(setting CMAKE_CXX_COMPILER)" -DREADME="$checkout/README.md"
"$cmake" --build consumer
"$(setting CMAKE_CTEST_COMMAND)" --test-dir consumer --output-on-failure --no-tests=error

if [[ $(setting TILEMEANS_IO) == ON ]]; then
  env -i prefix/bin/kmeans-cli fit consumer/data/towns.csv -k 12 --labels labels.parquet
  [[ -s labels.parquet ]]
fi

if [[ -e $build/lib/tilemeans/libtilemeans_mpi.so ]]; then
  if find prefix -name 'libmpi*' | grep .; then fail "MPI was copied into the installation"; fi
  mpi=$(ldd "$build/lib/tilemeans/libtilemeans_mpi.so" | awk '$1 ~ /^libmpi/ { print $3; exit }')
  env -i LD_LIBRARY_PATH="${mpi%/*}" UCX_TLS=self,sm FI_PROVIDER=shm OMPI_MCA_btl=self \
    prefix/bin/kmeans-cli fit consumer/data/towns.csv -k 12 --mpi --json | grep -F '"by_rank"'
fi
