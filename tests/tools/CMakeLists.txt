find_package(nlohmann_json REQUIRED)

rpcrdma_test(tools LIBRARIES rpcrdma_cli nlohmann_json::nlohmann_json)
add_dependencies(test_tools rpcrdma)
