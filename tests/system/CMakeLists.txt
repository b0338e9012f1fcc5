tilemeans_add_tests(system)
