tilemeans_add_tests(sparse)
