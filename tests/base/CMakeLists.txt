tilemeans_add_tests(base)
