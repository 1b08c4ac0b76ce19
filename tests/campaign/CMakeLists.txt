rpcrdma_test(campaign LIBRARIES rpcrdma_sim)
# Unlike the other suites, this one runs for longer than it compiles.
target_compile_options(test_campaign PRIVATE $<$<CONFIG:Release>:-O2>)

add_test(NAME planted_patches COMMAND ${PROJECT_SOURCE_DIR}/tests/planted/run --check)

# It has one thread, so there is little for ThreadSanitizer to see.
if(RPCRDMA_SANITIZE STREQUAL thread)
  set_tests_properties(campaign PROPERTIES ENVIRONMENT "RPCRDMA_SEEDS=1 100")
endif()
