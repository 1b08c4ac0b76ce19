rpcrdma_test(tirpc LIBRARIES rpcrdma::tirpc_static nfs3_xdr)
add_dependencies(test_tirpc rpcgen_server rpcgen_client c_server c_client cut_records)
if(CMAKE_CROSSCOMPILING_EMULATOR) # One case runs the suite's own program.
  target_compile_definitions(test_tirpc PRIVATE RPCRDMA_EMULATOR="${CMAKE_CROSSCOMPILING_EMULATOR}")
endif()

# The programs of tests/lab/cases/tirpc.sh.
set(protocol ${PROJECT_SOURCE_DIR}/tools/common/nfs)
rpcrdma_rpcgen(nfs3_stubs SOURCES ${protocol}/nfs3.x ${protocol}/mount3.x CLIENT SERVER)
foreach(role server client)
  set(name rpcgen_nfs3_${role})
  rpcrdma_program(${name} SOURCES lab/${role}.c ${PROJECT_SOURCE_DIR}/examples/rpcgen/tcp.c
                  LIBRARIES nfs3_stubs rpcrdma::tirpc_static)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/examples/rpcgen)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()
target_sources(rpcgen_nfs3_server PRIVATE lab/procedures.c)
