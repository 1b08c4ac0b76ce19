include(${PROJECT_SOURCE_DIR}/cmake/rpcgen.cmake)

rpcrdma_rpcgen(reverse_stubs SOURCES reverse.x CLIENT SERVER)
foreach(role server client)
  rpcrdma_program(rpcgen_${role} SOURCES ${role}.c tcp.c
                  LIBRARIES reverse_stubs rpcrdma::tirpc_static)
endforeach()
