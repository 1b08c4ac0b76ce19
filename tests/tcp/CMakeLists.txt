rpcrdma_test(tcp LIBRARIES rpcrdma_fabric_fixture)

# The suites and the lab put this between the library and other implementations.
add_executable(cut_records cutter/main.cpp)
target_include_directories(cut_records PRIVATE ..)
target_compile_options(cut_records PRIVATE -O1)
target_link_libraries(cut_records PRIVATE rpcrdma_all_headers)
