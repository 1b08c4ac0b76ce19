# Settings and helpers for this project's own targets. None of it reaches a project that uses us.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 -Wundef
                    $<$<BOOL:${RPCRDMA_WERROR}>:-Werror>
                    "$<$<COMPILE_LANGUAGE:CXX>:-Wold-style-cast;-Woverloaded-virtual>")
if(RPCRDMA_SANITIZE)
  add_compile_options(-fsanitize=${RPCRDMA_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${RPCRDMA_SANITIZE})
  if(RPCRDMA_SANITIZE STREQUAL thread)
    # GCC warns that TSan cannot see Asio's fences. Our own code has none.
    add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  endif()
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# rpcrdma_library(NAME OUTPUT_NAME name SOURCES file... [PUBLIC target...] [PRIVATE target...])
#
# Makes NAME_shared and NAME_static from one compilation of the sources.
function(rpcrdma_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OUTPUT_NAME" "SOURCES;PUBLIC;PRIVATE")
  add_library(${name}_objects OBJECT ${arg_SOURCES})
  target_include_directories(${name}_objects PRIVATE ${PROJECT_SOURCE_DIR}/include .)
  target_link_libraries(${name}_objects PRIVATE ${arg_PUBLIC} ${arg_PRIVATE})
  # Lets the library inline its own exported functions, and call others' with no stub between.
  target_compile_options(${name}_objects PRIVATE -fno-semantic-interposition -fno-plt)

  add_library(${name}_shared SHARED $<TARGET_OBJECTS:${name}_objects>)
  add_library(${name}_static STATIC $<TARGET_OBJECTS:${name}_objects>)
  foreach(target ${name}_shared ${name}_static)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${arg_OUTPUT_NAME})
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  endforeach()

  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${arg_OUTPUT_NAME}.map)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/${arg_OUTPUT_NAME}.map.in ${exports} @ONLY)
  set_target_properties(${name}_shared PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${exports})
  target_link_options(${name}_shared PRIVATE LINKER:--version-script=${exports})
endfunction()

# Gives a library the one name, rpcrdma::NAME, in this tree and after installation.
function(rpcrdma_export_as target name)
  add_library(rpcrdma::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
endfunction()

# rpcrdma_program(NAME [INSTALL] SOURCES file... [LIBRARIES target...]): a program on the public API.
function(rpcrdma_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "INSTALL" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE rpcrdma::static ${arg_LIBRARIES})
  if(arg_INSTALL AND RPCRDMA_INSTALL)
    install(TARGETS ${name} COMPONENT programs)
  endif()
endfunction()
