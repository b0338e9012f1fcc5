# Finds what the library itself needs, and fetches it from conda-forge where the system lacks it.

find_package(Threads REQUIRED)

# A conda environment's Arrow and GoogleTest need its C++ runtime, which is newer than the system's.
cmake_path(CONVERT "$ENV{CMAKE_PREFIX_PATH}" TO_CMAKE_PATH_LIST prefixes)
foreach(prefix IN LISTS CMAKE_PREFIX_PATH prefixes)
  if(EXISTS ${prefix}/conda-meta AND EXISTS ${prefix}/lib/libstdc++.so)
    set(TILEMEANS_CONDA_LIBRARIES ${prefix}/lib)
    add_link_options("$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-L${prefix}/lib>")
    list(APPEND CMAKE_BUILD_RPATH ${prefix}/lib)
    break()
  endif()
endforeach()

find_package(hwy 1.2 QUIET)
find_package(nlohmann_json 3.11 QUIET)
find_package(ZLIB 1.2.9 QUIET)
if(NOT (hwy_FOUND AND nlohmann_json_FOUND AND ZLIB_FOUND) AND TILEMEANS_FETCH)
  set(fetch ${PROJECT_SOURCE_DIR}/tools/env/conda-prefix ${PROJECT_SOURCE_DIR}/tools/env/library.yml)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env TILEMEANS_PYTHON=${Python_EXECUTABLE}
                          bash ${fetch} --no-deps
                  OUTPUT_VARIABLE fetched OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(fetched)
    message(STATUS "tilemeans: taking what the system lacks from ${fetched}")
    find_package(hwy 1.2 QUIET PATHS ${fetched})
    find_package(nlohmann_json 3.11 QUIET PATHS ${fetched})
    set(ZLIB_ROOT ${fetched})
    find_package(ZLIB 1.2.9 QUIET)
  endif()
endif()
if(NOT (hwy_FOUND AND nlohmann_json_FOUND AND ZLIB_FOUND))
  message(FATAL_ERROR "tilemeans needs Highway 1.2, nlohmann_json 3.11 and zlib 1.2.9, or later "
    "ones. Install them (libhwy-dev, nlohmann-json3-dev and zlib1g-dev) or add their prefix to "
    "CMAKE_PREFIX_PATH. With TILEMEANS_FETCH on, it fetches them itself, given a network and conda "
    "or Python 3 with pip.")
endif()

# Where libraries that are not the system's may come from.
set(TILEMEANS_PREFIXES ${CMAKE_PREFIX_PATH} ${prefixes} ${fetched} $ENV{CONDA_PREFIX})
