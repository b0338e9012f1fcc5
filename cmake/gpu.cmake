# Settles TILEMEANS_GPU_BACKEND (cuda, none or sim), and sets up its compiler.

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

if(TILEMEANS_GPU_BACKEND STREQUAL sim)
  include(${PROJECT_SOURCE_DIR}/tests/sim/device.cmake)
elseif(TILEMEANS_GPU_BACKEND STREQUAL cuda)
  set(TILEMEANS_CUDA_ARCHITECTURES "" CACHE STRING
      "GPUs to build for, such as 89-real; empty follows CMAKE_CUDA_ARCHITECTURES or takes all")
  set(TILEMEANS_CUDA_CARDS "" CACHE STRING
      "Compute capabilities, such as 86;90: in place of all, build the code that those cards run")
  # Enabling the language sets CMAKE_CUDA_ARCHITECTURES, so a user's choice is noted first.
  if(NOT DEFINED CACHE{TILEMEANS_GIVEN_CUDA_ARCHITECTURES})
    set(given "$ENV{CUDAARCHS}")
    if(CMAKE_CUDA_ARCHITECTURES)
      set(given "${CMAKE_CUDA_ARCHITECTURES}")
    endif()
    set(TILEMEANS_GIVEN_CUDA_ARCHITECTURES "${given}" CACHE INTERNAL "")
  endif()

  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_STANDARD_REQUIRED ON)
  set(CMAKE_CUDA_EXTENSIONS OFF)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  set(CMAKE_CUDA_RUNTIME_LIBRARY None)  # src/backend/cuda links it.
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
  if(NOT TILEMEANS_BUNDLE)
    # A packager's build runs on other machines, which must not look for cuBLAS in this one's folders.
    set(CUDAToolkit_LIBRARY_DIR "")
  endif()

  if(NOT TILEMEANS_CUDA_ARCHITECTURES)
    set(TILEMEANS_CUDA_ARCHITECTURES "${TILEMEANS_GIVEN_CUDA_ARCHITECTURES}")
  endif()
  set(nvcc_options "")
  if(NOT TILEMEANS_CUDA_ARCHITECTURES)
    include(${CMAKE_CURRENT_LIST_DIR}/cuda-architectures.cmake)
    tilemeans_cuda_architectures(TILEMEANS_CUDA_ARCHITECTURES ${CUDAToolkit_VERSION}
                                 "${TILEMEANS_CUDA_CARDS}")
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8 AND 90 IN_LIST TILEMEANS_CUDA_ARCHITECTURES)
      # sm_100 has the resources of sm_90, and making it from that PTX takes almost no time.
      set(nvcc_options --generate-code=arch=compute_90,code=sm_100)
    endif()
  endif()

  # Results must not depend on contraction; a kernel that wants a fused multiply-add spells it out.
  list(APPEND nvcc_options --fmad=false --ftz=false --prec-div=true --prec-sqrt=true
                           -Xcompiler=-ffp-contract=off -Wno-deprecated-gpu-targets)
  if(TILEMEANS_WERROR)
    list(APPEND nvcc_options --Werror=all-warnings)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
endif()
