# The parts that both modes share are in this folder, and each mode has one below it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp server/*.cpp client/*.cpp)
add_library(rpcrdma_conform STATIC ${sources})
target_link_libraries(rpcrdma_conform PUBLIC rpcrdma_cli rpcrdma_internal nfs3_mount_client
                                             nfs4_coding
                      PRIVATE nfs3_mount_server nfs3_xdr_message Boost::headers nlohmann_json::nlohmann_json)
