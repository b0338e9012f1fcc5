# A relocatable installation: libraries that are not the system's are copied to lib/tilemeans.

include(CMakePackageConfigHelpers)

set(bundled ${CMAKE_INSTALL_LIBDIR}/tilemeans)
set(libraries tilemeans_shared)
set(unwanted_headers PATTERN io EXCLUDE PATTERN io.hpp EXCLUDE)
if(TILEMEANS_IO)
  list(APPEND libraries tilemeans_io_shared)
  set(unwanted_headers)
  file(RELATIVE_PATH from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(kmeans-cli PROPERTIES
    INSTALL_RPATH "$ORIGIN/${from_program}$<$<BOOL:${TILEMEANS_BUNDLE}>:/tilemeans>")
  install(TARGETS kmeans-cli RUNTIME_DEPENDENCY_SET needed)
endif()
if(TARGET tilemeans_mpi)
  # MPI is not copied: it has to be the one that the machine's launcher and network belong to.
  install(TARGETS tilemeans_mpi LIBRARY DESTINATION ${bundled})
endif()

set_target_properties(${libraries} PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/tilemeans")
install(TARGETS ${libraries} EXPORT tilemeans RUNTIME_DEPENDENCY_SET needed)
if(TILEMEANS_BUNDLE)
  if(POLICY CMP0207)
    # Or pages of warnings about conda's "lib//" would bury one about a licence.
    install(CODE "cmake_policy(SET CMP0207 NEW)")
  endif()
  install(RUNTIME_DEPENDENCY_SET needed POST_EXCLUDE_REGEXES "^(/usr)?/lib"
          LIBRARY DESTINATION ${bundled})
  install(SCRIPT cmake/bundled-licenses.cmake)
  install(CODE "tilemeans_install_bundled_licenses([[${bundled}]]
                  [[${CMAKE_INSTALL_DOCDIR}/licenses/bundled]] [[${TILEMEANS_PREFIXES}]])")
endif()
install(DIRECTORY include/tilemeans TYPE INCLUDE ${unwanted_headers})
install(FILES README.md TYPE DOC OPTIONAL)
install(DIRECTORY docs TYPE DOC OPTIONAL)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilemeans)
install(EXPORT tilemeans NAMESPACE tilemeans:: FILE tilemeans-targets.cmake
        DESTINATION ${package_folder})
configure_package_config_file(cmake/tilemeans-config.cmake.in tilemeans-config.cmake
                              INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(tilemeans-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tilemeans-config.cmake
              ${PROJECT_BINARY_DIR}/tilemeans-config-version.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME tilemeans-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "/build/" "/\\\\.cache/")
  include(CPack)
endif()
