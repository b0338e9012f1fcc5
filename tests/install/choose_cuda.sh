#!/usr/bin/env bash
# The toolkit that tools/dev picks, on mock machines.
set -euo pipefail

choose=$(dirname "$0")/../../tools/env/choose-cuda
mocks=$(mktemp -d)
trap 'rm -rf "$mocks"' EXIT
for tool in bash sed sort head; do ln -s "$(type -P $tool)" "$mocks"; done

# usage: expect CHOICE REASON DRIVER CARDS NVCC. A "-" is a driver, query or nvcc that is absent.
expect() {
  rm -f "$mocks/nvidia-smi" "$mocks/nvcc"
  if [[ $3 != - ]]; then
    cat >"$mocks/nvidia-smi" <<MOCK
#!/bin/sh
case \$1 in *driver_version) echo $3 ;; *) printf '%s\n' $4; [ '$4' != - ] ;; esac
MOCK
    chmod +x "$mocks/nvidia-smi"
  fi
  if [[ $5 != - ]]; then
    printf '#!/bin/sh\necho "Cuda compilation tools, release %s, V%s.1"\n' "$5" "$5" >"$mocks/nvcc"
    chmod +x "$mocks/nvcc"
  fi
  local choice
  choice=$(PATH=$mocks TILEMEANS_CUDA=auto "$choose" 2>"$mocks/reason")
  if [[ $choice != "$1" || $(<"$mocks/reason") != *"$2"* ]]; then
    echo "driver $3, cards $4, nvcc $5: wanted $1 ($2), got $choice ($(<"$mocks/reason"))"
    exit 1
  fi
}

expect none "CPU alone" - - -
expect none "CPU alone" - - 11.8
expect system "" - - 13.0
expect 13 "sm_90" 580.65.06 9.0 -
expect 13 "sm_120" 590.44 12.0 11.8
expect system "" 580.65.06 9.0 12.4
expect system "" 580.65.06 7.5 13.0
expect 12 "driver 535" 535.104.05 7.5 -
expect 12 "driver 535" 535.104.05 7.5 13.0
expect 12 "sm_70" 580.65.06 7.0 13.0
expect 12 "sm_61" 580.65.06 "8.6 6.1" -
expect system "" 535.104.05 6.0 12.2
expect 12 "driver 580" 580.65.06 - -
expect none "driver 470" 470.82.01 - 12.2
expect none "sm_52" 535.104.05 5.2 -
