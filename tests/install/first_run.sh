#!/usr/bin/env bash
# usage: first_run.sh CMAKE NINJA
# `tools/dev run` on mock machines, with a project that builds at once unless a step is held up.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../.." && pwd -P)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mocks=$scratch/mocks
mkdir "$mocks"
ln -s "$1" "$mocks/cmake"
ln -s "$2" "$mocks/ninja"
mock() { { echo '#!/usr/bin/env bash' && cat; } >"$mocks/$1" && chmod +x "$mocks/$1"; }

# usage: step ACTIVITY. The SLOW one lasts until it is reported as alive, and the BROKEN one fails.
mock step <<'MOCK'
if [[ $1 == "${BROKEN:-}" ]]; then echo "$1 broke" && exit 1; fi
[[ $1 == "${SLOW:-}" ]] || exit 0
until grep -qE "^tilemeans: $1 .* ([2-9]|[1-9][0-9]+) s$" "$MACHINE/stderr"; do
  if ((SECONDS >= 10)); then echo "$1 was silent for 10 seconds" && exit 1; fi
  sleep 0.2
done
MOCK
mock micromamba <<'MOCK'
while [[ $1 != --prefix ]]; do shift; done
step installing && mkdir -p "$2"
MOCK
mock nvcc <<<'echo "Cuda compilation tools, release 13.0, V13.0.88"'
mock nvidia-smi <<'MOCK'
[[ -n ${CARDS:-} ]] || exit 9
if [[ $1 == *driver_version ]]; then echo 580.65.06; else printf '%s\n' $CARDS; fi
MOCK
mock kmeans-cli <<<'echo "ran $*"'

# Makes a machine with an empty cache, and goes into its checkout.
new_machine() {
  export MACHINE=$scratch/$1
  mkdir -p "$MACHINE/tools"
  cd "$MACHINE"
  cp -r "$checkout"/tools/{dev,env} tools
  cp "$checkout"/{environment.yml,CMakePresets.json} .
  cat >CMakeLists.txt <<'PROJECT'
cmake_minimum_required(VERSION 3.25)
project(mock NONE)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
execute_process(COMMAND step configuring COMMAND_ERROR_IS_FATAL ANY)
find_program(program kmeans-cli)
file(COPY ${program} DESTINATION bin)
add_custom_command(OUTPUT built COMMAND step building COMMAND touch built)
add_custom_target(kmeans-cli DEPENDS built)
PROJECT
}

run() {
  env -u TILEMEANS_ENV -u TILEMEANS_CUDA -u MPI_HOME PATH="$mocks:$PATH" CXX=unused \
    TILEMEANS_CACHE="$MACHINE/cache" "$@" tools/dev run fit >stdout 2>stderr
}
fail() { echo "${MACHINE##*/}: $1; it printed:" && cat stdout stderr && exit 1; }
has_setting() { grep -qxE "$1:[A-Z]+=$2" build/run/CMakeCache.txt || fail "$1 is not $2"; }

slow_step_is_reported() {
  new_machine "slow $1"
  run SLOW="$1" || fail "failed"
  [[ $(<stdout) == "ran fit" ]] || fail "stdout is not the program's alone"
  grep -qE '^tilemeans: building kmeans-cli: 1 of [0-9]+ steps' stderr || fail "counted no steps"
  run || fail "the second run failed"
  [[ ! -s stderr ]] || fail "the second run was not quiet"
}

broken_step_stops_it() {
  new_machine "broken $1"
  if run BROKEN="$1"; then fail "succeeded"; fi
  grep -qF "$1 broke" stderr || fail "hid the error"
  run || fail "did not recover"
}

cuda_follows_the_cards() {
  new_machine cards
  run || fail "failed with no card"
  has_setting TILEMEANS_GPU none
  run CARDS="8.6 7.5 8.6" || fail "failed with cards"
  has_setting TILEMEANS_GPU cuda
  has_setting TILEMEANS_CUDA_CARDS '75;86'
  run TILEMEANS_CUDA=system || fail "failed when asked for CUDA"
  has_setting TILEMEANS_GPU cuda
  if run TILEMEANS_CUDA=11; then fail "took TILEMEANS_CUDA=11"; fi
  grep -qF "TILEMEANS_CUDA is '11'" stderr || fail "did not name the bad setting"
}

cases=()
for activity in installing configuring building; do
  slow_step_is_reported $activity &
  cases+=($!)
  broken_step_stops_it $activity &
  cases+=($!)
done
cuda_follows_the_cards &
cases+=($!)

status=0
for job in "${cases[@]}"; do wait "$job" || status=1; done
exit $status
