find_package(Boost 1.81 REQUIRED)
rpcrdma_test(asio LIBRARIES Boost::headers Threads::Threads)
add_dependencies(test_asio echo_server echo_client echo_asio_server echo_asio_client)
