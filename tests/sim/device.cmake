# The simulated device: stand-ins for CUDA's headers and libraries, with which the host compiler
# builds the real CUDA sources. Link tilemeans_sim and give .cu files the LANGUAGE property CXX.

find_package(Boost CONFIG REQUIRED COMPONENTS context)
find_package(Threads REQUIRED)

file(GLOB simulator_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/runtime/*.cpp)
add_library(tilemeans_sim STATIC ${simulator_sources})
target_include_directories(tilemeans_sim SYSTEM PUBLIC ${CMAKE_CURRENT_LIST_DIR}/include)
target_include_directories(tilemeans_sim PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(tilemeans_sim PUBLIC TILEMEANS_SIMULATED)
target_compile_options(tilemeans_sim PUBLIC -Wno-unknown-pragmas -fno-strict-aliasing)
# The kernels are what is under test. The machinery is built for speed, and its copies are still
# checked, by ASan's memcpy.
target_compile_options(tilemeans_sim PRIVATE -O2 -fno-sanitize=all)
target_link_libraries(tilemeans_sim PRIVATE Boost::context Threads::Threads)
