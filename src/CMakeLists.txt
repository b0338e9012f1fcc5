file(GLOB_RECURSE sources CONFIGURE_DEPENDS
     api/*.cpp analysis/*.cpp algorithms/*.cpp model/*.cpp runtime/*.cpp backend/cpu/*.cpp
     data/*.cpp base/*.cpp)
file(GLOB vector_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/kernels/cpu/*.cpp)
# The GPU's planner needs no CUDA, so that any build can plan for a card.
file(GLOB backend_sources CONFIGURE_DEPENDS backend/*.cpp backend/cuda/plan/*.cpp)

# The whole library with its internals visible, which tests and tools link.
add_library(tilemeans_core STATIC ${sources} ${vector_sources} ${backend_sources})
target_include_directories(tilemeans_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
target_link_libraries(tilemeans_core
  PUBLIC Threads::Threads hwy::hwy nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS}
  PRIVATE ZLIB::ZLIB)
set_source_files_properties(runtime/devices.cpp PROPERTIES
  COMPILE_DEFINITIONS TILEMEANS_VERSION="${PROJECT_VERSION}")
# Below -O2 GCC omits vzeroupper without this, and on Intel CPUs all later scalar code then crawls.
set_source_files_properties(${vector_sources} PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fexpensive-optimizations>)
# These rely on the compiler to vectorise plain loops, which changes no result.
set_property(SOURCE ${PROJECT_SOURCE_DIR}/kernels/cpu/step_kernels.cpp APPEND PROPERTY COMPILE_OPTIONS
  -fno-trapping-math
  "$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic;-funswitch-loops;--param=max-unswitch-insns=500>")

add_subdirectory(backend/cuda)
include(base/nvtx.cmake)
