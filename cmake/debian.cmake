# `cpack` in a build folder writes one .deb for each install component to packages/.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The librpcrdma authors" CACHE STRING "The Maintainer of the .deb files")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # This also runs ldconfig.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/lib)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-providers)
set(same_version "(= ${PROJECT_VERSION})")

set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME librpcrdma${PROJECT_VERSION_MAJOR})
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The shared library.")

set(CPACK_DEBIAN_TIRPC_PACKAGE_NAME librpcrdma-tirpc${PROJECT_VERSION_MAJOR})
set(CPACK_DEBIAN_TIRPC_DESCRIPTION "The adapter for libtirpc and rpcgen.")
set(CPACK_DEBIAN_TIRPC_PACKAGE_DEPENDS "${CPACK_DEBIAN_RUNTIME_PACKAGE_NAME} ${same_version}")

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME librpcrdma-dev)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "Headers, static libraries and the manual.")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_RECOMMENDS pkgconf)
set(needs "${CPACK_DEBIAN_RUNTIME_PACKAGE_NAME} ${same_version}"
          libibverbs-dev librdmacm-dev libisal-dev libfmt-dev)
if(RPCRDMA_WITH_TIRPC)
  list(APPEND needs "${CPACK_DEBIAN_TIRPC_PACKAGE_NAME} ${same_version}" libtirpc-dev)
endif()
list(JOIN needs ", " CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS)

set(CPACK_DEBIAN_PROGRAMS_PACKAGE_NAME rpcrdma-utils)
set(CPACK_DEBIAN_PROGRAMS_DESCRIPTION "The rpcrdma command, the benchmark and the NFSv3 examples.")
set(CPACK_DEBIAN_PROGRAMS_PACKAGE_SECTION net)

# Its structures are those of one release of libntirpc, which it uses without linking to it.
set(CPACK_DEBIAN_GANESHA_PACKAGE_NAME librpcrdma-ganesha)
set(CPACK_DEBIAN_GANESHA_DESCRIPTION "The module that gives NFS-Ganesha RDMA.")
set(CPACK_DEBIAN_GANESHA_PACKAGE_SECTION net)
set(CPACK_DEBIAN_GANESHA_PACKAGE_DEPENDS libntirpc${RPCRDMA_NTIRPC_VERSION})
set(CPACK_DEBIAN_GANESHA_PACKAGE_RECOMMENDS "ibverbs-providers, nfs-ganesha, rpcrdma-utils")

include(CPack)
