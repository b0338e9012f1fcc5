# Settles TILEMEANS_GPU_BACKEND: cuda, none or sim.

set(TILEMEANS_GPU_BACKEND ${TILEMEANS_GPU})
if(TILEMEANS_GPU STREQUAL auto)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(TILEMEANS_GPU_BACKEND cuda)
  else()
    set(TILEMEANS_GPU_BACKEND none)
    message(STATUS "tilemeans: no nvcc found, so this build is for the CPU alone")
  endif()
endif()
