# The MPI that the MPI plugin is built and tested with, where CMake is not pointed at another.
channels:
  - conda-forge
dependencies:
  - mpich=5.0
