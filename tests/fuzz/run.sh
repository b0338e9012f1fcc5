#!/usr/bin/env bash
# usage: tests/fuzz/run.sh SECONDS [sniffer|npy|vectors|model]...
# Builds libFuzzer targets with ASan and UBSan in build/fuzz, and runs each for SECONDS.
# Needs clang++ with libFuzzer (FUZZ_CXX) and nlohmann_json's headers (on CMAKE_PREFIX_PATH).
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:?usage: tests/fuzz/run.sh SECONDS [TARGET]...}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=(sniffer npy vectors model)

compiler=${FUZZ_CXX:-clang++}
flags=(-std=c++20 -O1 -g1 -I. -Iinclude "-fsanitize=fuzzer,address,undefined" -fno-sanitize=vptr
  -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -ffunction-sections -fdata-sections)
if [[ -n ${CMAKE_PREFIX_PATH:-} ]]; then flags+=(-idirafter "${CMAKE_PREFIX_PATH%%:*}/include"); fi

system=(src/base/system/{descriptor,spill_file}.cpp)
for target in "${targets[@]}"; do
  case $target in
    sniffer)
      sources=(tests/fuzz/sniffer.cpp src/io/{bytes,selection,text}.cpp
        src/io/csv/{cells,encoding,header,records,sniffer,survey}.cpp) ;;
    npy | vectors)
      sources=(tests/fuzz/arrays.cpp src/io/{bytes,strip,text}.cpp src/io/arrays/{decoder,layout}.cpp) ;;
    model)
      sources=(tests/fuzz/model.cpp src/base/names.cpp src/base/system/{atomic_file,kernel_text}.cpp
        src/model/{crc32,model,model_file,safetensors,safetensors_header}.cpp) ;;
    *) echo "no such target: $target" >&2 && exit 2 ;;
  esac
  folder=build/fuzz/$target
  mkdir -p "$folder/corpus"
  "$compiler" "${flags[@]}" "-DTARGET=$target" tests/fuzz/libfuzzer/main.cpp "${sources[@]}" \
    "${system[@]}" -Wl,--gc-sections -o "$folder/fuzzer"
  time FUZZ_CORPUS=$folder/corpus "$folder/fuzzer" "$folder/corpus" "-max_total_time=$seconds" \
    -max_len=2048 -timeout=60 "-artifact_prefix=$folder/" -print_final_stats=1
done
