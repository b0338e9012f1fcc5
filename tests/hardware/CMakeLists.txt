# These run on the simulated device, and on a real card where there is one.
if(NOT TILEMEANS_GPU_BACKEND STREQUAL none)
  tilemeans_add_tests(hardware tilemeans_cuda_runtime)
endif()
