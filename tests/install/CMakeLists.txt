if(TILEMEANS_GPU_BACKEND STREQUAL sim)
  return()
endif()

add_test(NAME install.choose_cuda COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/choose_cuda.sh)
set_tests_properties(install.choose_cuda PROPERTIES LABELS install)
