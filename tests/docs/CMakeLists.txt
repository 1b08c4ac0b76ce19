add_test(NAME docs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_SOURCE_DIR})
add_test(NAME docs_check_finds_faults COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/finds-faults)
