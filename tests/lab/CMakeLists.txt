add_executable(lab_client client.cpp)
set_target_properties(lab_client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(lab_client PRIVATE rpcrdma_cli)
