# The toolkit for Pascal and Volta cards, and for drivers from 525 to 579.
channels:
  - conda-forge
dependencies:
  - cuda-version=12.8
  - cuda-nvcc-impl
  - cuda-cudart-static
  - cuda-cccl
  - cuda-nvtx-dev
  - libcublas-dev
