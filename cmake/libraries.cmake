# The shared libraries that users link. Each is a static one with all but the public API hidden.

include(GNUInstallDirs)

function(tilemeans_add_shared_library target alias file_name contents)
  # CMake wants a source file even where the code comes from an archive.
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(${target} SHARED ${PROJECT_BINARY_DIR}/empty.cpp)
  add_library(tilemeans::${alias} ALIAS ${target})
  target_link_libraries(${target} PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,${contents}>)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  # Versions are compatible in source, not in ABI, so each has a soname of its own.
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${alias} OUTPUT_NAME ${file_name} SOVERSION ${PROJECT_VERSION}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/exports.map)
endfunction()

tilemeans_add_shared_library(tilemeans_shared tilemeans tilemeans tilemeans_core)

if(TILEMEANS_IO)
  tilemeans_add_shared_library(tilemeans_io_shared io tilemeans_io tilemeans_io)
  # The public API comes from libtilemeans; the few internals that the readers use are copied in.
  target_link_libraries(tilemeans_io_shared PUBLIC tilemeans_shared)
  target_link_options(tilemeans_io_shared PRIVATE
    LINKER:--exclude-libs=$<TARGET_FILE_NAME:tilemeans_core>)
  if(TILEMEANS_CONDA_LIBRARIES AND TILEMEANS_BUNDLE)
    # The program, and not the library, decides which C++ runtime Arrow gets.
    target_link_libraries(tilemeans_io_shared INTERFACE
      $<BUILD_INTERFACE:${TILEMEANS_CONDA_LIBRARIES}/libstdc++.so.6>
      $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/tilemeans/libstdc++.so.6>)
  endif()
endif()
