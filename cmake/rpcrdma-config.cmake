# find_package(rpcrdma [COMPONENTS static tirpc tirpc_static])
#
# rpcrdma::rpcrdma, the shared library, needs no other package. The other three targets are there
# if what they link is; name them as components to have that checked.

include("${CMAKE_CURRENT_LIST_DIR}/rpcrdma.target.cmake")

find_package(PkgConfig QUIET)
find_package(Threads QUIET)
find_package(fmt QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(RPCRDMA_VERBS QUIET IMPORTED_TARGET libibverbs librdmacm)
  pkg_check_modules(RPCRDMA_ISAL QUIET IMPORTED_TARGET libisal)
  pkg_check_modules(RPCRDMA_TIRPC QUIET IMPORTED_TARGET libtirpc)
endif()

if(RPCRDMA_VERBS_FOUND AND RPCRDMA_ISAL_FOUND AND fmt_FOUND AND Threads_FOUND)
  include("${CMAKE_CURRENT_LIST_DIR}/static.target.cmake")
endif()
if(RPCRDMA_TIRPC_FOUND)
  include("${CMAKE_CURRENT_LIST_DIR}/tirpc.target.cmake" OPTIONAL)
  if(TARGET rpcrdma::static)
    include("${CMAKE_CURRENT_LIST_DIR}/tirpc_static.target.cmake" OPTIONAL)
  endif()
endif()

foreach(rpcrdma_component IN LISTS rpcrdma_FIND_COMPONENTS)
  if(TARGET rpcrdma::${rpcrdma_component})
    set(rpcrdma_${rpcrdma_component}_FOUND TRUE)
  elseif(rpcrdma_FIND_REQUIRED_${rpcrdma_component})
    set(rpcrdma_FOUND FALSE)
    string(CONCAT rpcrdma_NOT_FOUND_MESSAGE "There is no rpcrdma::${rpcrdma_component}. "
           "`static` needs pkg-config and the development files of libibverbs, librdmacm, libisal "
           "and fmt; `tirpc` needs those of libtirpc; `tirpc_static` needs them all.")
  endif()
endforeach()
