add_library(rpcrdma_gateway STATIC
  call_budget.cpp command.cpp directions.cpp gateway.cpp proxy_header.cpp
  record_stream.cpp relay.cpp sockets.cpp)
target_link_libraries(rpcrdma_gateway PUBLIC rpcrdma_cli rpcrdma_record_marking PRIVATE rpcrdma_metrics)
