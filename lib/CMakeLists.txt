pkg_check_modules(RPCRDMA_VERBS REQUIRED IMPORTED_TARGET libibverbs librdmacm)
pkg_check_modules(RPCRDMA_ISAL REQUIRED IMPORTED_TARGET libisal)
find_package(fmt REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS wire/*.cpp engine/*.cpp fabric/*.cpp fabric/rc/*.cpp
     fabric/verbs/*.cpp fabric/iwarp/*.cpp transport/*.cpp nfs/*.cpp c/*.cpp)

add_library(rpcrdma_static STATIC ${sources})
add_library(rpcrdma::static ALIAS rpcrdma_static)
set_target_properties(rpcrdma_static PROPERTIES OUTPUT_NAME rpcrdma)
target_compile_features(rpcrdma_static PUBLIC cxx_std_20)
target_include_directories(rpcrdma_static PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
target_link_libraries(rpcrdma_static PRIVATE PkgConfig::RPCRDMA_VERBS PkgConfig::RPCRDMA_ISAL
                                             fmt::fmt Threads::Threads)

# For tests, benchmarks and tools that work below the transport.
add_library(rpcrdma_internal INTERFACE)
target_include_directories(rpcrdma_internal INTERFACE .)
target_link_libraries(rpcrdma_internal INTERFACE rpcrdma_static fmt::fmt PkgConfig::RPCRDMA_VERBS)

# The simulated fabric is in no installed library.
file(GLOB sources CONFIGURE_DEPENDS fabric/sim/*.cpp)
if(RPCRDMA_PROGRAMS AND sources)
  add_library(rpcrdma_sim STATIC ${sources})
  target_link_libraries(rpcrdma_sim PUBLIC rpcrdma_internal)
endif()
