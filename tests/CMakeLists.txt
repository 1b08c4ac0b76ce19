find_package(Catch2 REQUIRED)

# These two are optimised as the library is: they run for longer than they compile.
add_subdirectory(simulator)
add_subdirectory(micro)

# Optimising tests would only lengthen the build. The library under them stays as configured.
add_compile_options(-O0)

add_library(rpcrdma_test_main STATIC support/main.cpp support/process.cpp support/capture.cpp)
target_include_directories(rpcrdma_test_main PUBLIC .)
target_link_libraries(rpcrdma_test_main PUBLIC Catch2::Catch2 rpcrdma_all_headers)
target_compile_definitions(rpcrdma_test_main PUBLIC
  RPCRDMA_SOURCE_DIR="${PROJECT_SOURCE_DIR}" RPCRDMA_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
if(CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(rpcrdma_test_main PRIVATE
    RPCRDMA_EMULATOR="${CMAKE_CROSSCOMPILING_EMULATOR}")
endif()

add_library(rpcrdma_fabric_fixture STATIC support/fabric_fixture.cpp)
target_link_libraries(rpcrdma_fabric_fixture PUBLIC rpcrdma_test_main rpcrdma_sim)

# support/main.cpp prints this, so that CTest does not count the suite as passed.
set(nothing_checked "Nothing was checked: every case was skipped")

# rpcrdma_test(NAME [LIBRARIES target...]): makes the program test_NAME from this folder's sources.
function(rpcrdma_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(test_${name} PRIVATE rpcrdma_test_main ${arg_LIBRARIES})
  # Catch2 3 would shuffle the cases, and then no run would repeat the last.
  add_test(NAME ${name} COMMAND test_${name} --order decl)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_REGULAR_EXPRESSION "${nothing_checked}")
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER suites EXCLUDE REGEX "/(simulator|micro)/CMakeLists.txt$")
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
