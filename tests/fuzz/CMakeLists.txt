if(TILEMEANS_IO)
  tilemeans_add_tests(fuzz tilemeans_io)
endif()
