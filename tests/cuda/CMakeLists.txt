# The planner is tested in every build, the back end wherever there is one, and its failures on the
# simulated device, which can cause them at will.
tilemeans_add_tests(cuda)
if(TILEMEANS_GPU_BACKEND STREQUAL none)
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS device/*.cpp)
if(TILEMEANS_GPU_BACKEND STREQUAL sim)
  file(GLOB simulated_sources CONFIGURE_DEPENDS simulated/*.cpp)
  list(APPEND sources ${simulated_sources})
endif()
target_sources(test_cuda PRIVATE ${sources})
target_link_libraries(test_cuda PRIVATE tilemeans_cuda_runtime)
