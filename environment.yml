# What building and testing need beyond the C++ compiler and nvcc. tools/dev installs it.
name: tilemeans
channels:
  - conda-forge
dependencies:
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - libhwy=1.4
  - zlib=1.3
  - icu=78
  - libzip=1.12
  - libarrow=25.0
  - libparquet=25.0
  - cli11=2.7
  - nlohmann_json=3.12
  - gtest=1.18
  - benchmark=1.9
  - libboost-devel=1.91
