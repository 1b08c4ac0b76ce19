find_package(fmt REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(RPCRDMA_BENCH_TIRPC REQUIRED IMPORTED_TARGET libtirpc)

# What runs while the clock does.
add_library(rpcrdma_bench_load STATIC
  load/driver.cpp load/host.cpp load/latencies.cpp load/workload.cpp
  contenders/bare_socket.cpp contenders/bare_verbs.cpp contenders/contenders.cpp
  contenders/library.cpp contenders/pipelined.cpp contenders/sockets.cpp contenders/stream.cpp
  contenders/verbs_link.cpp contenders/tirpc.cpp)
target_include_directories(rpcrdma_bench_load PUBLIC .)
target_link_libraries(rpcrdma_bench_load PUBLIC rpcrdma_cli PkgConfig::RPCRDMA_VERBS
                                         PRIVATE Boost::headers PkgConfig::RPCRDMA_BENCH_TIRPC)

add_library(rpcrdma_bench_nfs STATIC nfs/connection.cpp nfs/content.cpp nfs/requester.cpp
                                     nfs/target.cpp nfs/version3.cpp nfs/version4.cpp)
target_link_libraries(rpcrdma_bench_nfs PUBLIC rpcrdma_bench_load nfs_client nfs4_coding)

# Nothing in these two is timed, and optimising them would only lengthen the build.
add_library(rpcrdma_bench_commands STATIC
  program/baseline.cpp program/compare.cpp program/sweep.cpp program/control.cpp program/csv.cpp
  program/json.cpp program/nfs.cpp program/report.cpp program/results.cpp program/run.cpp
  program/serve.cpp program/verdict.cpp)
target_link_libraries(rpcrdma_bench_commands PUBLIC rpcrdma_bench_nfs
                                             PRIVATE Boost::headers nlohmann_json::nlohmann_json)
target_compile_options(rpcrdma_bench_commands PRIVATE -O0)

rpcrdma_program(rpcrdma-bench INSTALL SOURCES program/main.cpp LIBRARIES rpcrdma_bench_commands)
target_compile_options(rpcrdma-bench PRIVATE -O0)
