# Language level, warnings and the floating-point rules that results depend on.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  # A parent project that names no build type still wants fast kernels.
  add_compile_options(-O2 -DNDEBUG)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Results must not depend on whether a target has fused multiply-add, or on the user's flags.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math;-ffp-contract=off;-fno-math-errno>")
# Where it pairs up neighbouring statements, GCC 12 can drop a rounding to float32.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-tree-slp-vectorize>")
# GCC 12 reports overlapping copies inside std::string that cannot happen.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>"
                    "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-psabi>")
if(TILEMEANS_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>")
endif()

# Debian 12's CMake does not know that nvcc has C++20.
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  foreach(dialect STANDARD EXTENSION)
    set(CMAKE_CUDA20_${dialect}_COMPILE_OPTION -std=c++20)
    list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CMAKE_CUDA20_${dialect}_COMPILE_OPTION)
  endforeach()
endif()
