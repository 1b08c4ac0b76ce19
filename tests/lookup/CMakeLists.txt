# A suite of its own, because it replaces getaddrinfo for the whole program.
rpcrdma_test(lookup LIBRARIES Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(test_lookup rpcrdma_shared)
target_compile_definitions(test_lookup PRIVATE RPCRDMA_LIBRARY="$<TARGET_FILE:rpcrdma_shared>")
target_link_options(test_lookup PRIVATE LINKER:--export-dynamic-symbol=getaddrinfo)
