find_package(fmt REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(rpcrdma_cli STATIC common/background_writer.cpp common/command_line.cpp
                               common/console.cpp common/engine_group.cpp common/html.cpp
                               common/network.cpp)
target_include_directories(rpcrdma_cli PUBLIC .)
target_compile_definitions(rpcrdma_cli PRIVATE RPCRDMA_PROJECT_VERSION="${PROJECT_VERSION}")
target_link_libraries(rpcrdma_cli PUBLIC rpcrdma::static rpcrdma_posix CLI11::CLI11 fmt::fmt
                                         Threads::Threads PRIVATE Boost::headers)

add_library(rpcrdma_metrics STATIC common/metrics.cpp common/tcp_listener.cpp)
target_link_libraries(rpcrdma_metrics PUBLIC rpcrdma_cli Boost::headers)

add_subdirectory(common/nfs)
add_library(nfs3_mount_server STATIC common/nfs/mount_server.cpp)
target_link_libraries(nfs3_mount_server PUBLIC nfs3_xdr_message)
target_link_libraries(nfs3_mount_client PRIVATE nfs3_xdr_message rpcrdma_cli)
add_subdirectory(nfs3)

rpcrdma_program(rpcrdma INSTALL SOURCES main.cpp LIBRARIES rpcrdma_cli)

# Each subcommand is the library rpcrdma_NAME, in the folder NAME.
foreach(name conform doctor ganesha gateway ping)
  add_subdirectory(${name})
  target_link_libraries(rpcrdma PRIVATE rpcrdma_${name})
endforeach()
