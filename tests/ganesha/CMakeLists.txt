if(NOT TARGET rpcrdma_ganesha_module)
  return()
endif()

rpcrdma_test(ganesha LIBRARIES nfs3_xdr_message nfs3_mount_client)

# Each is one source in shims/, which says what it is for.
foreach(name callback_probe other_release shallow_dlopen)
  add_library(${name} SHARED shims/${name}.c)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()
target_link_libraries(callback_probe PRIVATE rpcrdma_ntirpc)
# Or ASan would start inside another library's bindtextdomain(3), and leave the lock of that broken.
target_link_options(shallow_dlopen PRIVATE LINKER:-z,initfirst)
target_link_options(other_release PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/shims/other_release.map)
add_executable(other_ganesha shims/other_ganesha.c)
target_link_libraries(other_ganesha PRIVATE other_release)
set_target_properties(other_ganesha PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_dependencies(test_ganesha rpcrdma rpcrdma_ganesha_module other_ganesha shallow_dlopen)
target_compile_definitions(test_ganesha PRIVATE RPCRDMA_TEST_BIN_DIR="${PROJECT_BINARY_DIR}/tests/bin")
# The benchmark's clients have to be as quick as real ones.
set_source_files_properties(benchmark.cpp PROPERTIES COMPILE_OPTIONS -O2)
