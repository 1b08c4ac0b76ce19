rpcrdma_program(c_server SOURCES server.c LIBRARIES Threads::Threads)
rpcrdma_program(c_client SOURCES client.c)
