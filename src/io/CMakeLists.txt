find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tilemeans_io STATIC ${sources})
target_link_libraries(tilemeans_io PUBLIC tilemeans_core
  PRIVATE Arrow::arrow_shared Parquet::parquet_shared ICU::uc ZLIB::ZLIB)
