find_package(Boost 1.81 REQUIRED)
find_package(nlohmann_json REQUIRED)

rpcrdma_test(conform LIBRARIES rpcrdma_conform Boost::headers nlohmann_json::nlohmann_json)
add_dependencies(test_conform rpcrdma nfs3_server)
