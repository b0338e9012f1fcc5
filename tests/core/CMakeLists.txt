tilemeans_add_tests(core)
