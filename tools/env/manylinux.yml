# The compiler of the manylinux wheels. What it builds asks for no more than glibc 2.28.
channels:
  - conda-forge
dependencies:
  - gxx_impl_linux-64=13
  - sysroot_linux-64=2.28
