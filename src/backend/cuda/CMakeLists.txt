if(TILEMEANS_GPU_BACKEND STREQUAL none)
  target_sources(tilemeans_core PRIVATE absent.cpp)
  return()
endif()

file(GLOB host_sources CONFIGURE_DEPENDS *.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu)
list(FILTER host_sources EXCLUDE REGEX "/(absent|cublas_library)\\.cpp$")

# A target of its own, so that nothing else in the library is compiled against CUDA.
add_library(tilemeans_cuda OBJECT ${host_sources} ${kernel_sources})
target_include_directories(tilemeans_cuda PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
# Kernel arguments are aggregates whose optional fields are left out.
target_compile_options(tilemeans_cuda PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wno-missing-field-initializers>")
target_sources(tilemeans_core PRIVATE $<TARGET_OBJECTS:tilemeans_cuda>)

# What code that calls CUDA itself links: this back end and its tests.
add_library(tilemeans_cuda_runtime INTERFACE)
target_link_libraries(tilemeans_cuda PRIVATE tilemeans_cuda_runtime)
target_link_libraries(tilemeans_core PRIVATE $<LINK_ONLY:tilemeans_cuda_runtime>)

if(TILEMEANS_GPU_BACKEND STREQUAL sim)
  set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
  target_link_libraries(tilemeans_cuda_runtime INTERFACE tilemeans_sim)
  return()
endif()

# With the runtime linked statically and cuBLAS loaded on demand, programs start with no CUDA at all.
target_link_libraries(tilemeans_cuda_runtime INTERFACE CUDA::cudart_static)
target_sources(tilemeans_cuda PRIVATE cublas_library.cpp)
set_source_files_properties(cublas_library.cpp PROPERTIES
  COMPILE_DEFINITIONS TILEMEANS_CUDA_LIBRARY_FOLDER="${CUDAToolkit_LIBRARY_DIR}")
set_target_properties(tilemeans_cuda PROPERTIES CUDA_ARCHITECTURES "${TILEMEANS_CUDA_ARCHITECTURES}")
