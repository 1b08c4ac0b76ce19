rpcrdma_test(endurance LIBRARIES rpcrdma_fabric_fixture nfs3_xdr_message nfs3_mount_client Threads::Threads)
add_dependencies(test_endurance nfs3_server)
set_target_properties(test_endurance PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# glibc counts the chunks in its thread caches as in use, which blurs the census.
set_tests_properties(endurance PROPERTIES ENVIRONMENT GLIBC_TUNABLES=glibc.malloc.tcache_count=0)
