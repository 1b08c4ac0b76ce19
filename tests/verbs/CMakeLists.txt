rpcrdma_test(verbs)
