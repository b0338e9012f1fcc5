# glibc has a function for the system call gettid from 2.30 on, and the packages are built on 2.28.

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(gettid unistd.h TILEMEANS_HAS_GETTID)
if(NOT TILEMEANS_HAS_GETTID)
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/base/system/atomic_file.cpp
               TARGET_DIRECTORY tilemeans_core
               APPEND PROPERTY COMPILE_OPTIONS "-includesys/syscall.h;-Dgettid()=syscall(SYS_gettid)")
endif()
