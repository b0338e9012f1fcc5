# NVTX 3 is only headers, which come with the CUDA toolkit. Without them the ranges do nothing.
if(TILEMEANS_GPU_BACKEND STREQUAL cuda)
  find_path(TILEMEANS_NVTX_INCLUDE nvtx3/nvToolsExt.h
            HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${CUDAToolkit_INCLUDE_DIRS})
  if(TILEMEANS_NVTX_INCLUDE)
    set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/nvtx_range.cpp PROPERTIES
      COMPILE_OPTIONS -idirafter${TILEMEANS_NVTX_INCLUDE})
  endif()
endif()
