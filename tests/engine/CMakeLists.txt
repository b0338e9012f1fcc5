tilemeans_add_tests(engine)
