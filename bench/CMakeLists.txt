find_package(benchmark REQUIRED)

add_executable(tilemeans-bench costs.cpp main.cpp steps.cpp support.cpp)
target_link_libraries(tilemeans-bench PRIVATE tilemeans_core benchmark::benchmark)
if(TILEMEANS_IO)
  target_link_libraries(tilemeans-bench PRIVATE tilemeans_io)
  target_compile_definitions(tilemeans-bench PRIVATE TILEMEANS_BENCH_READS_FILES)
endif()
