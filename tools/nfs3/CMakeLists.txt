file(GLOB sources CONFIGURE_DEPENDS server/*.cpp)
rpcrdma_program(nfs3_server INSTALL SOURCES ${sources}
                LIBRARIES nfs3_mount_server rpcrdma_cli)

file(GLOB sources CONFIGURE_DEPENDS cp/*.cpp)
rpcrdma_program(nfs3_cp INSTALL SOURCES ${sources} LIBRARIES nfs_client)
