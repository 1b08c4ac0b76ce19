file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rpcrdma_doctor STATIC ${sources})
target_link_libraries(rpcrdma_doctor PUBLIC rpcrdma_cli
                      PRIVATE rpcrdma_internal PkgConfig::RPCRDMA_VERBS nlohmann_json::nlohmann_json
                              ${CMAKE_DL_LIBS})
