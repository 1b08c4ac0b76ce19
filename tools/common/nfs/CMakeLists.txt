# NFS and MOUNT, for the programs and tests that speak them.
include(${PROJECT_SOURCE_DIR}/cmake/rpcgen.cmake)

rpcrdma_rpcgen(nfs3_xdr SOURCES nfs3.x mount3.x)

add_library(nfs3_mount_client STATIC mount_client.cpp)
target_include_directories(nfs3_mount_client PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(nfs3_mount_client PUBLIC nfs3_xdr rpcrdma::static PRIVATE rpcrdma_posix fmt::fmt)

add_library(nfs3_xdr_message INTERFACE)
target_include_directories(nfs3_xdr_message INTERFACE ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(nfs3_xdr_message INTERFACE nfs3_xdr rpcrdma_xdr_stream rpcrdma::static)

add_library(nfs_client STATIC interruption.cpp remote_path.cpp session.cpp status.cpp transfers.cpp)
target_link_libraries(nfs_client PUBLIC nfs3_xdr_message nfs3_mount_client rpcrdma_cli)

add_library(nfs4_coding STATIC xdr_writer.cpp)
target_include_directories(nfs4_coding PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(nfs4_coding PUBLIC rpcrdma::static)
