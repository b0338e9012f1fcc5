find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(tilemeans_python NB_DOMAIN tilemeans NB_SUPPRESS_WARNINGS
                    events.cpp group.cpp module.cpp quantizers.cpp rows.cpp)
# nanobind's own sources are not ours to keep free of warnings.
get_target_property(nanobind_library tilemeans_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w)

target_link_libraries(tilemeans_python PRIVATE tilemeans_core)
# Another module in the process may hold its own copy of the CUDA runtime, or of the C++ one.
target_link_options(tilemeans_python PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/python-exports.map)
set_target_properties(tilemeans_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH "$ORIGIN")
install(TARGETS tilemeans_python LIBRARY DESTINATION tilemeans COMPONENT python)

get_target_property(highway_type hwy::hwy TYPE)
if(TILEMEANS_BUNDLE AND highway_type STREQUAL SHARED_LIBRARY)
  install(FILES $<TARGET_FILE:hwy::hwy> RENAME $<TARGET_SONAME_FILE_NAME:hwy::hwy>
          DESTINATION tilemeans COMPONENT python)
endif()
