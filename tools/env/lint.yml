# What tools/lint needs for C++ and shell scripts.
channels:
  - conda-forge
dependencies:
  - clang-tools=22.1
  - clang-22=22.1
  - shellcheck=0.11
