# shellcheck shell=bash
# Set-up shared by the scripts in tools/ and .ci/. Each function installs what it needs, once.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
export TILEMEANS_CACHE=${TILEMEANS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tilemeans}
# shellcheck source=tools/env/progress.sh
source "$root/tools/env/progress.sh"

conda_prefix() { "$root/tools/env/conda-prefix" "$root/$1" "${@:2}"; }

# Puts CMake, Ninja, ccache and the libraries of environment.yml in reach of any CMake run.
use_build_tools() {
  local prefix=${TILEMEANS_ENV:-}
  if [[ -z $prefix ]]; then prefix=$(conda_prefix environment.yml); fi
  export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
  # Relative paths let every checkout and every folder under build/ share objects.
  export CCACHE_DIR=${CCACHE_DIR:-$TILEMEANS_CACHE/ccache} CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
  # ccache splits this setting at spaces, so it gets a name and not a path.
  export PATH=$PATH:$root/tools/env CCACHE_PREFIX=with-precompiled
}

# Sets CXX, unless the caller did. The argument is the newest g++ that nvcc accepts.
use_compiler() {
  local version prefix
  if [[ -n ${CXX:-} ]]; then return; fi
  version=$(g++ -dumpversion 2>/dev/null | cut -d. -f1) || true
  if ((${version:-0} >= 12 && version <= ${1:-999})); then
    CXX=$(type -P g++)
  else
    prefix=$(conda_prefix tools/env/compiler.yml)
    CXX=$prefix/bin/g++
    PATH=$prefix/bin:$PATH
  fi
  export CXX
}

# usage: use_cuda [CHOICE], where CHOICE is one of choose-cuda's.
# Sets CUDACXX to an nvcc that the driver and the cards support, or to nothing, and CXX to match.
use_cuda() {
  local choice=${1:-} prefix
  if [[ -z $choice ]]; then choice=$("$root/tools/env/choose-cuda"); fi
  case $choice in
    none) CUDACXX= ;;
    system) CUDACXX=$(type -P nvcc) || { echo "tilemeans: there is no nvcc on PATH" >&2 && exit 1; } ;;
    *)
      prefix=$(conda_prefix "tools/env/cuda$choice.yml")
      CUDACXX=$prefix/bin/nvcc
      # Or CMake would take the runtime library of a toolkit under /usr/local.
      export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$CMAKE_PREFIX_PATH:$prefix
      ;;
  esac
  if [[ -z $CUDACXX ]]; then
    use_compiler
  elif [[ $("$CUDACXX" --version) == *"release 12."[0-3],* ]]; then
    use_compiler 12
  else
    use_compiler 14
  fi
  export CUDACXX CUDAHOSTCXX=$CXX
}

# The compute capabilities of this machine's cards, as a CMake list such as 80;86.
installed_cards() {
  { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } |
    sed -nE 's/^([0-9]+)\.([0-9])$/\1\2/p' | sort -nu | paste -sd ';'
}

# usage: use_mpi [--if-installed]. Sets MPI_HOME, where CMake looks first, unless the caller did.
use_mpi() {
  if [[ -z ${MPI_HOME:-} ]]; then MPI_HOME=$(conda_prefix tools/env/mpi.yml "$@"); fi
  export MPI_HOME
}

# usage: install_venv FOLDER REQUIREMENTS_FILE. Needs a subshell, whose end releases the lock.
install_venv() {
  mkdir -p "$TILEMEANS_CACHE"
  exec 9>"$1.lock"
  if type -P flock >/dev/null; then flock 9; fi
  if [[ -e $1/.complete ]]; then return; fi
  echo "tilemeans: installing $2 into $1" >&2
  python3 -m venv --clear "$1"
  "$1/bin/python" -m pip install --quiet --no-compile --requirement "$root/$2" >&2
  touch "$1/.complete"
}

# usage: use_venv NAME REQUIREMENTS_FILE. Puts a Python that has those packages first on PATH.
use_venv() {
  local venv
  venv=$TILEMEANS_CACHE/$1-$(sha256sum <"$root/$2" | cut -c1-8)
  if [[ ! -e $venv/.complete ]]; then with_progress "installing $2" install_venv "$venv" "$2"; fi
  # Only what is imported gets compiled, and that once.
  unset PYTHONDONTWRITEBYTECODE
  export PATH=$venv/bin:$PATH PYTHONPYCACHEPREFIX=$TILEMEANS_CACHE/bytecode
}

use_python_tools() { use_venv python tools/env/requirements.txt; }

# Sets TORCH_PYTHON to a Python of the same version as the one on PATH, with a CPU-only PyTorch.
use_torch() {
  local version
  version=$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')
  TORCH_PYTHON=$(conda_prefix tools/env/torch.yml "python=$version")/bin/python
  export TORCH_PYTHON
}

use_lint_tools() {
  local prefix
  prefix=$(conda_prefix tools/env/lint.yml)
  export PATH=$prefix/bin:$PATH
  use_python_tools
}

# usage: configure PRESET. Prepares build/PRESET, afresh if the tools have changed since last time.
configure() {
  local preset=$1 options=() stamp=$root/build/$1/dev-settings settings choice
  local choose_for_run=("$root/tools/env/choose-cuda" --for-this-machine)
  use_build_tools
  case $preset in
    cuda12) use_cuda 12 ;;
    release) use_cuda ;;
    run)
      # The reason is given below, and only with a new build. A refusal is given at once.
      choice=$("${choose_for_run[@]}" 2>/dev/null) || "${choose_for_run[@]}"
      use_cuda "$choice"
      if [[ -n $CUDACXX ]]; then options+=("-DTILEMEANS_CUDA_CARDS=$(installed_cards)"); fi
      ;;
    *) use_compiler ;;
  esac
  if [[ $preset == release || $preset == run ]]; then
    if [[ -n $CUDACXX ]]; then options+=(-DTILEMEANS_GPU=cuda); else options+=(-DTILEMEANS_GPU=none); fi
  fi
  use_mpi --if-installed
  if [[ -n $MPI_HOME ]]; then options+=(-DTILEMEANS_MPI=ON); fi
  if [[ ${CI:-} == true ]]; then options+=(-DTILEMEANS_WERROR=ON); fi
  # What CUDA 12 alone can build, and one architecture that has the fused screen.
  if [[ ${CI:-} == true && $preset == cuda12 ]]; then
    options+=("-DTILEMEANS_CUDA_ARCHITECTURES=60-real;70-real;80-real")
  fi

  settings="$CMAKE_PREFIX_PATH $CXX ${CUDACXX:-} $MPI_HOME ${options[*]}"
  settings+=" $(sha256sum <"$root/CMakePresets.json")"
  if [[ ! -e $stamp || $(<"$stamp") != "$settings" ]]; then
    if [[ $preset == run ]]; then "${choose_for_run[@]}" >/dev/null; fi
    echo "tilemeans: configuring build/$preset" >&2
    with_progress "configuring build/$preset" \
      cmake -S "$root" --preset "$preset" --fresh --log-level=WARNING "${options[@]}"
    echo "$settings" >"$stamp"
  fi
}

# usage: build PRESET [TARGET...]
build() {
  configure "$1"
  ninja -C "$root/build/$1" -j "${TILEMEANS_JOBS:-$(nproc)}" "${@:2}" >&2
}

# usage: build_program PRESET TARGET. For a program about to be run: says nothing if it is up to date.
build_program() {
  configure "$1"
  with_progress "building $2" ninja -C "$root/build/$1" -j "${TILEMEANS_JOBS:-$(nproc)}" "$2"
}
