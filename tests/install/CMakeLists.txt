if(NOT TARGET tilemeans_shared OR NOT TILEMEANS_INSTALL OR CMAKE_BUILD_TYPE STREQUAL Sanitize)
  return()
endif()

add_test(NAME install.choose_cuda COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/choose_cuda.sh)
add_test(NAME install.package
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package.sh ${PROJECT_BINARY_DIR} install)
set_tests_properties(install.choose_cuda install.package PROPERTIES LABELS install)
