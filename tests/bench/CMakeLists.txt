find_package(nlohmann_json REQUIRED)

rpcrdma_test(bench LIBRARIES rpcrdma_bench_commands nlohmann_json::nlohmann_json)
add_dependencies(test_bench rpcrdma-bench rpcrdma-microbench nfs3_server)
