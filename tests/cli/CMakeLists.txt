if(NOT TARGET kmeans-cli)
  return()
endif()

tilemeans_add_tests(cli)
add_dependencies(test_cli kmeans-cli)
# The parts that are tested directly.
foreach(part progress_line text values)
  target_sources(test_cli PRIVATE ${PROJECT_SOURCE_DIR}/tools/kmeans-cli/${part}.cpp)
endforeach()
target_compile_definitions(test_cli PRIVATE
  KMEANS_CLI="$<TARGET_FILE:kmeans-cli>"
  TOWNS_CSV="${PROJECT_SOURCE_DIR}/data/towns.csv"
  SIMULATED_DEVICE=$<STREQUAL:${TILEMEANS_GPU},sim>)
# The time is spent in the program, and optimising these would only slow the build.
target_compile_options(test_cli PRIVATE -O0 -U_FORTIFY_SOURCE)
