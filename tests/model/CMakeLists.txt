tilemeans_add_tests(model)
target_compile_definitions(test_model PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
