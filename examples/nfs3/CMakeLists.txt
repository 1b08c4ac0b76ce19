include(${PROJECT_SOURCE_DIR}/cmake/rpcgen.cmake)
find_package(fmt REQUIRED)

rpcrdma_rpcgen(nfs3_xdr SOURCES protocol/nfs3.x protocol/mount3.x)

add_library(nfs3_mount_client STATIC protocol/mount_client.cpp)
target_include_directories(nfs3_mount_client PUBLIC .)
target_link_libraries(nfs3_mount_client PUBLIC nfs3_xdr rpcrdma::static PRIVATE fmt::fmt)
