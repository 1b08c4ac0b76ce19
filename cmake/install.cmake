# What `cmake --install` puts in place. Nothing installed names the prefix, so any --prefix works,
# and the folder can be moved afterwards.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/rpcrdma)

# Each library has a file of its own, so that a user needs only the dependencies of those in use.
function(rpcrdma_install_library target component)
  get_target_property(name ${target} EXPORT_NAME)
  install(TARGETS ${target} EXPORT rpcrdma-${name}-target
          LIBRARY COMPONENT ${component} NAMELINK_COMPONENT development
          ARCHIVE COMPONENT development
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT rpcrdma-${name}-target NAMESPACE rpcrdma:: DESTINATION ${package_dir}
          FILE ${name}.target.cmake COMPONENT development)
endfunction()

function(rpcrdma_install_pc name)
  file(RELATIVE_PATH to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  string(REGEX REPLACE "/$" "" to_prefix ${to_prefix})
  file(RELATIVE_PATH libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
  file(RELATIVE_PATH includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  if(NOT CMAKE_SKIP_RPATH AND NOT CMAKE_SKIP_INSTALL_RPATH)
    set(rpath " -Wl,-rpath,\${libdir}")
  endif()
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT development)
endfunction()

rpcrdma_install_library(rpcrdma_shared runtime)
rpcrdma_install_library(rpcrdma_static runtime)
rpcrdma_install_pc(rpcrdma)
install(DIRECTORY include/rpcrdma TYPE INCLUDE COMPONENT development PATTERN tirpc.h EXCLUDE)

if(RPCRDMA_WITH_TIRPC)
  rpcrdma_install_library(rpcrdma_tirpc_shared tirpc)
  rpcrdma_install_library(rpcrdma_tirpc_static tirpc)
  rpcrdma_install_pc(rpcrdma-tirpc)
  install(FILES include/rpcrdma/tirpc.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rpcrdma
          COMPONENT development)
endif()

write_basic_package_version_file(rpcrdma-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/rpcrdma-config.cmake ${PROJECT_BINARY_DIR}/rpcrdma-config-version.cmake
        DESTINATION ${package_dir} COMPONENT development)

install(FILES LICENSE TYPE DOC COMPONENT runtime)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC COMPONENT development)
install(DIRECTORY docs TYPE DOC COMPONENT development)
