find_package(nlohmann_json REQUIRED)

rpcrdma_test(doctor LIBRARIES rpcrdma_doctor rpcrdma_fabric_fixture nlohmann_json::nlohmann_json)
add_dependencies(test_doctor rpcrdma)
