rpcrdma_test(sim LIBRARIES rpcrdma_sim)
