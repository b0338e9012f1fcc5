# PyTorch for the Python tests. PyPI's build brings gigabytes of CUDA libraries; this one has none.
channels:
  - conda-forge
dependencies:
  - pytorch=2.*=cpu_generic*
