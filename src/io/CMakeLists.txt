find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
# Its own CMake package insists on command-line tools that distributions ship apart.
find_path(TILEMEANS_ZIP_HEADERS zip.h REQUIRED)
find_library(TILEMEANS_ZIP_LIBRARY zip REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tilemeans_io STATIC ${sources})
target_link_libraries(tilemeans_io PUBLIC tilemeans_core
  PRIVATE Arrow::arrow_shared Parquet::parquet_shared ICU::uc ${TILEMEANS_ZIP_LIBRARY})
target_include_directories(tilemeans_io SYSTEM PRIVATE ${TILEMEANS_ZIP_HEADERS})
