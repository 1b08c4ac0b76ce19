add_executable(steady_calls workloads/main.cpp workloads/loopback_device.cpp)
set_target_properties(steady_calls PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(steady_calls PRIVATE rpcrdma_sim rpcrdma_mlx5_mock)
target_compile_options(steady_calls PRIVATE $<$<CONFIG:Release>:-O2>)

set(countable $<CONFIG:Release>)
if(RPCRDMA_SANITIZE OR CMAKE_CROSSCOMPILING)
  set(countable 0)
endif()
rpcrdma_test(counts)
target_compile_definitions(test_counts PRIVATE STEADY_CALLS="$<TARGET_FILE:steady_calls>"
                                               COUNTABLE_BUILD=$<IF:${countable},true,false>)
add_dependencies(test_counts steady_calls)
