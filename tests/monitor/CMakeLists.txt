tilemeans_add_tests(monitor)

# Loaded at run time from the test's own folder, in place of the driver's library.
add_library(mock_nvml MODULE mock/nvml.cpp)
set_target_properties(mock_nvml PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} CXX_VISIBILITY_PRESET default)
add_dependencies(test_monitor mock_nvml)
