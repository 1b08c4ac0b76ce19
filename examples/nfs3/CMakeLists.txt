include(${PROJECT_SOURCE_DIR}/cmake/rpcgen.cmake)
find_package(fmt REQUIRED)

rpcrdma_rpcgen(nfs3_xdr SOURCES protocol/nfs3.x protocol/mount3.x)

add_library(nfs3_mount_client STATIC protocol/mount_client.cpp)
target_include_directories(nfs3_mount_client PUBLIC .)
target_link_libraries(nfs3_mount_client PUBLIC nfs3_xdr rpcrdma::static PRIVATE fmt::fmt)

add_library(nfs3_xdr_message STATIC protocol/xdr_message.cpp)
target_include_directories(nfs3_xdr_message PUBLIC .)
target_link_libraries(nfs3_xdr_message PUBLIC nfs3_xdr rpcrdma::static)

find_package(Boost 1.81 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS server/*.cpp)
rpcrdma_program(nfs3_server INSTALL SOURCES ${sources}
                LIBRARIES nfs3_xdr_message rpcrdma_cli Boost::headers)

file(GLOB sources CONFIGURE_DEPENDS cp/*.cpp)
rpcrdma_program(nfs3_cp INSTALL SOURCES ${sources}
                LIBRARIES nfs3_xdr_message nfs3_mount_client rpcrdma_cli)
