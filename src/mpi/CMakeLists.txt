# The plugin that `kmeans-cli --mpi` loads, so that the program itself starts without MPI.

set(MPI_CXX_SKIP_MPICXX ON)
if(TILEMEANS_MPI STREQUAL auto)
  find_package(MPI 3.0 QUIET COMPONENTS CXX)
elseif(TILEMEANS_MPI)
  find_package(MPI 3.0 REQUIRED COMPONENTS CXX)
endif()
if(NOT MPI_CXX_FOUND)
  message(STATUS "tilemeans: building without MPI, so kmeans-cli will refuse --mpi")
  return()
endif()

add_library(tilemeans_mpi MODULE plugin.cpp)
target_include_directories(tilemeans_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
target_link_libraries(tilemeans_mpi PRIVATE MPI::MPI_CXX)
set_target_properties(tilemeans_mpi PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tilemeans)
add_dependencies(kmeans-cli tilemeans_mpi)
