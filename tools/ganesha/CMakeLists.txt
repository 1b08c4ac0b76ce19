# The command finds the module by this path from its own folder, built or installed.
set(module_folder ../lib)
if(RPCRDMA_INSTALL)
  file(RELATIVE_PATH module_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
endif()

add_library(rpcrdma_ganesha STATIC command.cpp settings.cpp)
target_link_libraries(rpcrdma_ganesha PUBLIC rpcrdma_cli)
target_compile_definitions(rpcrdma_ganesha PRIVATE
  RPCRDMA_GANESHA_MODULE="${module_folder}/librpcrdma-ganesha.so")

if(NOT TARGET rpcrdma_ganesha_adapter)
  return()
endif()
add_library(rpcrdma_ganesha_module MODULE module/daemon.cpp module/preload.cpp module/service.cpp)
target_link_libraries(rpcrdma_ganesha_module PRIVATE rpcrdma_ganesha rpcrdma_ganesha_adapter
                                                     rpcrdma_metrics ${CMAKE_DL_LIBS})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/module/exports.map)
target_link_options(rpcrdma_ganesha_module PRIVATE LINKER:--version-script=${exports})
set_target_properties(rpcrdma_ganesha_module PROPERTIES OUTPUT_NAME rpcrdma-ganesha
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${module_folder} LINK_DEPENDS ${exports})
if(RPCRDMA_INSTALL)
  install(TARGETS rpcrdma_ganesha_module LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ganesha)
endif()
