add_test(NAME run_without_apt
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/without-apt ${CMAKE_CXX_COMPILER})

add_executable(skipping_suite skipping_suite.cpp)
target_link_libraries(skipping_suite PRIVATE rpcrdma_test_main)
set_target_properties(skipping_suite PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME skips_are_reported
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/skips $<TARGET_FILE:skipping_suite> "${nothing_checked}")
