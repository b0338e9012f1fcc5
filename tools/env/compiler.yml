# For machines with no C++20 compiler that nvcc accepts.
channels:
  - conda-forge
dependencies:
  - gxx=13
