tilemeans_add_tests(model)
target_compile_definitions(test_model PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
# Lets a test die in the middle of writing a checkpoint.
target_link_options(test_model PRIVATE LINKER:--wrap=pwrite,--wrap=fsync,--wrap=linkat)
