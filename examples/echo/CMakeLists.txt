find_package(Boost 1.81 REQUIRED)

rpcrdma_program(echo_server SOURCES server.cpp)
rpcrdma_program(echo_client SOURCES client.cpp)
rpcrdma_program(echo_asio_server SOURCES asio_server.cpp LIBRARIES Boost::headers)
rpcrdma_program(echo_asio_client SOURCES asio_client.cpp LIBRARIES Boost::headers)
