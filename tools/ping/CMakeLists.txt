add_library(rpcrdma_ping STATIC ping.cpp)
target_link_libraries(rpcrdma_ping PUBLIC rpcrdma_cli PRIVATE nlohmann_json::nlohmann_json)
