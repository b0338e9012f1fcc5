# What tools/check-kernels needs; installed without dependencies.
channels:
  - conda-forge
dependencies:
  - cuda-cuobjdump=13.0
  - cuda-nvdisasm=13.0
  - cutlass=4.3
