find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(tilemeans_test_support STATIC ${support_sources})
target_link_libraries(tilemeans_test_support PUBLIC tilemeans_core GTest::gmock GTest::gtest_main)
find_package(Boost CONFIG REQUIRED)
target_link_libraries(tilemeans_test_support PRIVATE Boost::headers)
# The brute-force reference is what the library is compared with, and holds none of its code.
set_source_files_properties(support/reference.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")

# Makes bin/test_NAME from the calling folder's .cpp files. Further arguments are libraries.
function(tilemeans_add_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  # Optimising assertions takes longer than running them. These two folders hold hot loops.
  if(NOT name MATCHES "^(kernels|sim)$")
    target_compile_options(test_${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  endif()
  target_link_libraries(test_${name} PRIVATE tilemeans_test_support ${ARGN})
  gtest_discover_tests(test_${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} PROPERTIES LABELS ${name} TIMEOUT 600)
endfunction()

# Each folder decides for itself whether it applies to this build.
file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder ${folders})
  cmake_path(GET folder PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
