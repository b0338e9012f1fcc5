# What builds and repairs a wheel; packaging/build-wheel adds the version of Python.
channels:
  - conda-forge
dependencies:
  - pip
  - auditwheel=6
  - patchelf=0.17
  - py-lief=0.17
