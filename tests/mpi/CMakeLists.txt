if(NOT TARGET tilemeans_mpi)
  return()
endif()

# Of the usual launchers only this one, MPICH's, opens no network port.
cmake_path(GET MPIEXEC_EXECUTABLE PARENT_PATH launchers)
find_program(TILEMEANS_FORKING_MPIEXEC mpiexec.gforker PATHS ${launchers} NO_DEFAULT_PATH)
if(NOT TILEMEANS_FORKING_MPIEXEC)
  message(WARNING "tilemeans: the MPI tests are left out, since they need MPICH's mpiexec.gforker")
  return()
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED QUIET COMPONENTS CXX)
add_executable(mpi_user user/main.cpp)
target_compile_options(mpi_user PRIVATE -O0)
target_link_libraries(mpi_user PRIVATE MPI::MPI_CXX)
if(TARGET tilemeans_shared)
  target_link_libraries(mpi_user PRIVATE tilemeans_shared)
else()
  target_link_libraries(mpi_user PRIVATE tilemeans_core)
endif()

tilemeans_add_tests(mpi tilemeans_cli_harness)
add_dependencies(test_mpi mpi_user)
target_compile_definitions(test_mpi PRIVATE
  MPIEXEC="${TILEMEANS_FORKING_MPIEXEC}"
  MPI_USER="$<TARGET_FILE:mpi_user>"
  RANK_SCRIPT="${CMAKE_CURRENT_SOURCE_DIR}/rank.sh")
