target_sources(tilemeans_core PRIVATE absent.cpp)
