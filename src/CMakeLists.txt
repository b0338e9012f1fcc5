file(GLOB sources CONFIGURE_DEPENDS
     algorithms/*.cpp core/*.cpp cpu/*.cpp engine/*.cpp errors/*.cpp model/*.cpp monitor/*.cpp
     plan/*.cpp system/*.cpp ${PROJECT_SOURCE_DIR}/kernels/cpu/*.cpp)

# The whole library with its internals visible, which tests and tools link.
add_library(tilemeans_core STATIC ${sources})
target_include_directories(tilemeans_core PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})
target_link_libraries(tilemeans_core
  PUBLIC Threads::Threads hwy::hwy nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_source_files_properties(engine/devices.cpp PROPERTIES
  COMPILE_DEFINITIONS TILEMEANS_VERSION="${PROJECT_VERSION}")

add_subdirectory(cuda)
include(monitor/nvtx.cmake)
