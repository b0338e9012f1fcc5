# The toolkit for Turing and later cards, with driver 580 or later.
channels:
  - conda-forge
dependencies:
  - cuda-version=13.0
  - cuda-nvcc-impl
  - cuda-cudart-static
  - cuda-cccl
  - cuda-nvtx-dev
  - libcublas-dev
