pkg_check_modules(RPCRDMA_VERBS REQUIRED IMPORTED_TARGET libibverbs librdmacm)
pkg_check_modules(RPCRDMA_ISAL REQUIRED IMPORTED_TARGET libisal)
find_package(fmt REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS wire/*.cpp engine/*.cpp fabric/*.cpp fabric/rc/*.cpp
     fabric/verbs/*.cpp fabric/iwarp/*.cpp transport/*.cpp nfs/*.cpp c/*.cpp)

rpcrdma_library(rpcrdma OUTPUT_NAME rpcrdma SOURCES ${sources}
                PRIVATE PkgConfig::RPCRDMA_VERBS PkgConfig::RPCRDMA_ISAL fmt::fmt Threads::Threads)
rpcrdma_export_as(rpcrdma_shared rpcrdma)
rpcrdma_export_as(rpcrdma_static static)
foreach(target rpcrdma_shared rpcrdma_static)
  # A project in C alone has no C++ standard to set, and links without the C++ runtime.
  target_compile_features(${target} INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
endforeach()
target_link_libraries(rpcrdma_static INTERFACE $<$<LINK_LANGUAGE:C>:stdc++> $<$<LINK_LANGUAGE:C>:m>)

if(RPCRDMA_WITH_TIRPC)
  pkg_check_modules(RPCRDMA_TIRPC REQUIRED IMPORTED_TARGET GLOBAL libtirpc)
  file(GLOB sources CONFIGURE_DEPENDS tirpc/*.cpp)
  rpcrdma_library(rpcrdma_tirpc OUTPUT_NAME rpcrdma-tirpc SOURCES ${sources}
                  PUBLIC PkgConfig::RPCRDMA_TIRPC PRIVATE Threads::Threads)
  rpcrdma_export_as(rpcrdma_tirpc_shared tirpc)
  rpcrdma_export_as(rpcrdma_tirpc_static tirpc_static)
  target_link_libraries(rpcrdma_tirpc_shared PUBLIC rpcrdma_shared)
  target_link_libraries(rpcrdma_tirpc_static PUBLIC rpcrdma_static)
  set_target_properties(rpcrdma_tirpc_shared PROPERTIES INSTALL_RPATH $ORIGIN)
endif()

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
