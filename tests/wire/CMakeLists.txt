rpcrdma_test(wire)
