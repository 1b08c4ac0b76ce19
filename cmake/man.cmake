# The man pages. scripts/man-pages makes them from each program's --help, so the build has to run
# the programs. It cannot in a cross build, and a sanitizer's runtime may refuse to start.
if(NOT RPCRDMA_PROGRAMS OR CMAKE_CROSSCOMPILING OR RPCRDMA_SANITIZE)
  return()
endif()
find_program(RPCRDMA_HELP2MAN help2man)
if(NOT RPCRDMA_HELP2MAN)
  message(STATUS "help2man is not installed, so there will be no man pages")
  return()
endif()

file(GLOB man_includes CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/man/*.h2m)
set(man_script ${PROJECT_SOURCE_DIR}/scripts/man-pages)
set(man_pages)
foreach(program rpcrdma rpcrdma-bench nfs3_server nfs3_cp)
  # The folder also gets a page for each of the program's subcommands.
  set(man_folder ${PROJECT_BINARY_DIR}/man/${program})
  add_custom_command(OUTPUT ${man_folder}/${program}.1
    COMMAND ${CMAKE_COMMAND} -E rm -rf ${man_folder}
    COMMAND ${CMAKE_COMMAND} -E env HELP2MAN=${RPCRDMA_HELP2MAN}
            ${man_script} $<TARGET_FILE:${program}> ${man_folder}
    DEPENDS ${program} ${man_script} ${man_includes}
    COMMENT "Making the man pages of ${program}" VERBATIM)
  list(APPEND man_pages ${man_folder}/${program}.1)
  install(DIRECTORY ${man_folder}/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT programs)
endforeach()
add_custom_target(rpcrdma_man_pages ALL DEPENDS ${man_pages})
