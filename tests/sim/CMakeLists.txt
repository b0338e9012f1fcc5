if(TILEMEANS_GPU_BACKEND STREQUAL sim)
  tilemeans_add_tests(sim tilemeans_sim)
endif()
