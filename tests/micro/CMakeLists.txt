find_package(benchmark REQUIRED)
rpcrdma_program(rpcrdma-microbench SOURCES calls.cpp codec.cpp exposure.cpp null_fabric.cpp
                LIBRARIES rpcrdma_sim benchmark::benchmark_main)
