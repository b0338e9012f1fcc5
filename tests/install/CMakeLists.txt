if(NOT TARGET tilemeans_shared OR NOT TILEMEANS_INSTALL OR CMAKE_BUILD_TYPE STREQUAL Sanitize)
  return()
endif()

add_test(NAME install.choose_cuda COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/choose_cuda.sh)
add_test(NAME install.package
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package.sh ${PROJECT_BINARY_DIR} install)
add_test(NAME install.architectures
         COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/architectures.cmake)
if(CMAKE_GENERATOR STREQUAL Ninja)
  add_test(NAME install.first_run
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/first_run.sh ${CMAKE_COMMAND} ${CMAKE_MAKE_PROGRAM})
endif()
get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES LABELS install)
