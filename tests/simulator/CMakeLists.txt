file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(rpcrdma_sim STATIC ${sources})
target_include_directories(rpcrdma_sim PUBLIC ..)
target_link_libraries(rpcrdma_sim PUBLIC rpcrdma_all_headers)
