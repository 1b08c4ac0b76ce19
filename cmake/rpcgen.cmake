include_guard(GLOBAL)

pkg_check_modules(RPCRDMA_TIRPC REQUIRED IMPORTED_TARGET GLOBAL libtirpc)
find_program(RPCRDMA_RPCGEN rpcgen REQUIRED)

# rpcrdma_rpcgen(NAME SOURCES file.x... [CLIENT] [SERVER] [FLAGS option...])
#
# Makes the static library NAME from what rpcgen writes at build time. For each file.x it has
# <file.h> and the XDR routines; with CLIENT, the stubs; with SERVER, the dispatch function, and no
# main. FLAGS go to rpcgen. The generated code is not ours, so it gets no warnings.
function(rpcrdma_rpcgen name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "CLIENT;SERVER" "" "SOURCES;FLAGS")
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.rpcgen)
  set(modes -h -c)
  set(endings .h _xdr.c)
  if(arg_CLIENT)
    list(APPEND modes -l)
    list(APPEND endings _clnt.c)
  endif()
  if(arg_SERVER)
    list(APPEND modes -m)
    list(APPEND endings _svc.c)
  endif()

  add_library(${name} STATIC)
  file(MAKE_DIRECTORY ${folder})
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source STEM stem)
    cmake_path(GET source PARENT_PATH home)
    foreach(mode ending IN ZIP_LISTS modes endings)
      # rpcgen refuses to overwrite, and spells its #include as it was given the input.
      set(output ${folder}/${stem}${ending})
      add_custom_command(OUTPUT ${output} DEPENDS ${source} WORKING_DIRECTORY ${home} VERBATIM
                         COMMAND ${CMAKE_COMMAND} -E rm -f ${output}
                         COMMAND ${RPCRDMA_RPCGEN} ${arg_FLAGS} ${mode} -o ${output} ${stem}.x)
      target_sources(${name} PRIVATE ${output})
    endforeach()
  endforeach()

  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF
                                           C_EXTENSIONS ON)
  target_compile_options(${name} PRIVATE -w)
  target_include_directories(${name} SYSTEM PUBLIC ${folder})
  target_link_libraries(${name} PUBLIC PkgConfig::RPCRDMA_TIRPC)
endfunction()
