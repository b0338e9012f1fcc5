tilemeans_add_tests(errors)
