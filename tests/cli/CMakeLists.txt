if(NOT TARGET kmeans-cli)
  return()
endif()

add_library(tilemeans_cli_harness STATIC harness/harness.cpp)
add_dependencies(tilemeans_cli_harness kmeans-cli)
target_link_libraries(tilemeans_cli_harness PUBLIC tilemeans_test_support)
target_compile_definitions(tilemeans_cli_harness
  PRIVATE KMEANS_CLI="$<TARGET_FILE:kmeans-cli>" TOWNS_CSV="${PROJECT_SOURCE_DIR}/data/towns.csv"
  INTERFACE SIMULATED_DEVICE=$<STREQUAL:${TILEMEANS_GPU},sim>)
# The time is spent in the program, and optimising these would only slow the build.
target_compile_options(tilemeans_cli_harness PUBLIC -O0 -U_FORTIFY_SOURCE)

find_package(CLI11 REQUIRED)
tilemeans_add_tests(cli tilemeans_cli_harness CLI11::CLI11)
# The parts that are tested directly.
foreach(part progress_line race_output text values)
  target_sources(test_cli PRIVATE ${PROJECT_SOURCE_DIR}/tools/kmeans-cli/${part}.cpp)
endforeach()
