rpcrdma_test(engine LIBRARIES Threads::Threads)
