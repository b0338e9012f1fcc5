# Two packages, so that Python users are not tied to the command line's version of Arrow.
context:
  # packaging/build-conda reads it from CMakeLists.txt.
  version: ${{ env.get("TILEMEANS_VERSION") }}
  gpu: ${{ "none" if cuda_compiler_version == "None" else "cuda" }}
  options: >-
    -DTILEMEANS_GPU=${{ gpu }} -DTILEMEANS_BUNDLE=OFF -DTILEMEANS_FETCH=OFF
    -DTILEMEANS_CUDA_CARDS=${{ "" if cuda_cards == "all" else cuda_cards }}

recipe:
  name: tilemeans
  version: ${{ version }}

source:
  path: ../..

outputs:
  - package:
      name: tilemeans
    build:
      script:
        - unset CUDAARCHS  # conda-forge's list has cards that are too old.
        - export CMAKE_ARGS="$CMAKE_ARGS ${{ options }}"
        - export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL=$CPU_COUNT
        - $PYTHON -m pip install --verbose --no-deps --no-build-isolation -Cbuild-dir=build .
    requirements:
      build:
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
        - if: gpu == "cuda"
          then: ${{ compiler("cuda") }}
        - cmake >=3.30
        - ninja
      host:
        - python
        - pip
        - scikit-build-core >=0.11
        - nanobind >=2.12
        - libhwy
        - nlohmann_json
        - zlib
        - if: gpu == "cuda"
          then:
            - cuda-version ${{ cuda_compiler_version }}.*
            - cuda-cudart-static
            - cuda-nvtx-dev
            - libcublas-dev
      run:
        - python
        - numpy >=1.24
        - scikit-learn >=1.6
      # The CUDA runtime is linked statically, and cuBLAS is loaded only if it is there.
      ignore_run_exports:
        by_name: [cuda-cudart, cuda-nvtx, cuda-version, libcublas]
    tests:
      - python:
          imports: [tilemeans]
      - script: bash tests/install/python_package.sh "$PREFIX/bin/python"
        files:
          source: [README.md, tests/install/python_package.sh]

  - package:
      name: libtilemeans
    build:
      script:
        - unset CUDAARCHS
        - >-
          cmake -B build -G Ninja $CMAKE_ARGS ${{ options }} -DTILEMEANS_TESTS=OFF -DTILEMEANS_MPI=OFF
          -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG"
        - cmake --build build --parallel $CPU_COUNT
        - cmake --install build
    requirements:
      build:
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
        - if: gpu == "cuda"
          then: ${{ compiler("cuda") }}
        - cmake >=3.30
        - ninja
      host:
        - cli11
        - icu
        - libzip
        - libarrow
        - libparquet
        - libhwy
        - nlohmann_json
        - zlib
        - if: gpu == "cuda"
          then:
            - cuda-version ${{ cuda_compiler_version }}.*
            - cuda-cudart-static
            - cuda-nvtx-dev
            - libcublas-dev
      ignore_run_exports:
        by_name: [cuda-cudart, cuda-nvtx, cuda-version, libcublas]
      # Versions are compatible in source, not in ABI.
      run_exports:
        - ${{ pin_subpackage("libtilemeans", upper_bound="x.x.x") }}
    tests:
      - script:
          - kmeans-cli fit data/towns.csv -k 12 --labels labels.parquet
          - cmake -S tests/install/consumer -B consumer -G Ninja -DREADME="$PWD/README.md"
          - cmake --build consumer
          - test -x consumer/use_io
          - ctest --test-dir consumer --output-on-failure --no-tests=error
        requirements:
          run:
            - ${{ compiler("cxx") }}
            - cmake
            - ninja
        files:
          source: [README.md, data/towns.csv, tests/install/consumer/]

about:
  summary: Exact k-means that finishes in any memory, on the CPU or an NVIDIA GPU
