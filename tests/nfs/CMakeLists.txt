include(${PROJECT_SOURCE_DIR}/cmake/rpcgen.cmake)

rpcrdma_rpcgen(nfs_test_xdr SOURCES xdr/nfs2.x xdr/nfs3_procedures.x xdr/nfs4.x FLAGS -i 0)
target_link_libraries(nfs_test_xdr PUBLIC nfs3_xdr)

rpcrdma_test(nfs LIBRARIES nfs_test_xdr rpcrdma_sim)
# So that inventor.cpp learns the limit of each string and array.
target_link_options(test_nfs PRIVATE LINKER:--wrap=xdr_array,--wrap=xdr_bytes,--wrap=xdr_string)
