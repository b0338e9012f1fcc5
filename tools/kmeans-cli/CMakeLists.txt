find_package(CLI11 2.1 REQUIRED)

# The report's page is compiled in, so that the program needs no files beside it.
foreach(part page.html page.css charts.js page.js)
  string(MAKE_C_IDENTIFIER ${part} variable)
  file(READ report/${part} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/${part})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
configure_file(report/page.hpp.in report_page.hpp @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kmeans-cli ${sources})
target_include_directories(kmeans-cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kmeans-cli PRIVATE tilemeans_io tilemeans_core CLI11::CLI11)

# Where the MPI plugin lies, seen from the program, once both are installed.
include(GNUInstallDirs)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(ranks.cpp PROPERTIES
  COMPILE_DEFINITIONS INSTALLED_LIBRARIES="${libraries}")

# Parsing flags takes no time, and optimising the parser would double the time to compile it.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS "-O0;-U_FORTIFY_SOURCE")
