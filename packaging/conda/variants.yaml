c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
cxx_compiler: [gxx]
cxx_compiler_version: ["13"]
cuda_compiler: [cuda-nvcc]
# "None" builds for the CPU alone.
cuda_compiler_version: ["12.8"]
# Or one compute capability, such as 86.
cuda_cards: [all]
python: ["3.12"]
