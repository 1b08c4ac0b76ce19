rpcrdma_test(gateway LIBRARIES rpcrdma_gateway)
add_dependencies(test_gateway rpcrdma)
