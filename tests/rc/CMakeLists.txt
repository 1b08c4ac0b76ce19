rpcrdma_test(rc LIBRARIES rpcrdma_sim)
