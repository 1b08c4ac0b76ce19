find_package(fmt REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_library(rpcrdma_cli STATIC common/command_line.cpp common/console.cpp common/engine_group.cpp)
target_include_directories(rpcrdma_cli PUBLIC .)
target_compile_definitions(rpcrdma_cli PRIVATE RPCRDMA_PROJECT_VERSION="${PROJECT_VERSION}")
target_link_libraries(rpcrdma_cli PUBLIC rpcrdma::static CLI11::CLI11 fmt::fmt Threads::Threads)

rpcrdma_program(rpcrdma INSTALL SOURCES main.cpp LIBRARIES rpcrdma_cli)

# Each subcommand is the library rpcrdma_NAME, in the folder NAME.
file(GLOB subcommands CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM subcommands REPLACE "/.*" "")
foreach(name IN LISTS subcommands)
  add_subdirectory(${name})
  target_link_libraries(rpcrdma PRIVATE rpcrdma_${name})
endforeach()
