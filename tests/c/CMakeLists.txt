rpcrdma_test(c)

# The header stands alone in strict C99.
add_library(c99_header OBJECT c99.c)
set_target_properties(c99_header PROPERTIES C_EXTENSIONS OFF)
target_compile_options(c99_header PRIVATE -pedantic-errors -Wstrict-prototypes)
target_include_directories(c99_header PRIVATE ${PROJECT_SOURCE_DIR}/include)
add_dependencies(test_c c99_header)
