cmake_minimum_required(VERSION 3.25)
project(rpcrdma VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "RPC-over-RDMA version 1, the transport under NFS over RDMA")

option(RPCRDMA_PROGRAMS "Build the tools, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(RPCRDMA_TESTS "Build the tests, which need the programs" ${RPCRDMA_PROGRAMS})
option(RPCRDMA_WERROR "Treat warnings as errors" OFF)
set(RPCRDMA_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")

include(cmake/targets.cmake)

add_subdirectory(lib)
if(RPCRDMA_PROGRAMS)
  add_subdirectory(tools)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(RPCRDMA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
