# compute-sanitizer, which tools/gpu-check packs; installed without dependencies.
channels:
  - conda-forge
dependencies:
  - cuda-sanitizer-api=13.1
