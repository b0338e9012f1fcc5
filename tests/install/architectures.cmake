# The code that is built for given cards.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/cuda-architectures.cmake)

function(expect toolkit cards wanted)
  tilemeans_cuda_architectures(chosen ${toolkit} "${cards}")
  if(NOT chosen STREQUAL wanted)
    message(SEND_ERROR "CUDA ${toolkit}, cards ${cards}: wanted ${wanted}, got ${chosen}")
  endif()
endfunction()

expect(13.0 "" "75-real;80-real;90;120-real")
expect(12.8 "" "60-real;70-real;75-real;80-real;90;120-real")
expect(12.4 "" "60-real;70-real;75-real;80-real;90")
expect(12.8 "61;70" "60-real;70-real")
expect(12.8 75 75-real)
expect(13.0 "86;89" 80-real)
expect(13.0 90 90)
expect(13.0 121 120-real)
# With no code of their own, these take that of sm_90's PTX.
expect(13.0 100 90)
expect(12.4 120 90)
