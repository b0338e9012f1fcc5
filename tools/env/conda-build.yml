# What builds the recipe in packaging/conda.
channels:
  - conda-forge
dependencies:
  - rattler-build=0.63
