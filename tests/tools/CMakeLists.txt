find_package(nlohmann_json REQUIRED)

rpcrdma_test(tools LIBRARIES rpcrdma_cli nlohmann_json::nlohmann_json)
add_dependencies(test_tools rpcrdma rpcrdma-bench nfs3_cp nfs3_server)
# Under a sanitizer this is the longest suite, so CTest has to start it first.
set_tests_properties(tools PROPERTIES COST 1)
