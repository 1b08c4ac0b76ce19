pkg_check_modules(RPCRDMA_PCAP REQUIRED IMPORTED_TARGET GLOBAL libpcap)
pkg_check_modules(RPCRDMA_ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
# An imported target would place this module's -isystem differently on CMake's second run, and the
# largest file of the build would be compiled again.
pkg_check_modules(RPCRDMA_GSSAPI REQUIRED krb5-gssapi)

# The parts that the modes share are in this folder, and each mode has one below it.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

# The checker of captures does no I/O, and is a library of its own so that its fuzzer needs no more.
file(GLOB checker_sources CONFIGURE_DEPENDS capture/*.cpp message.cpp)
list(FILTER checker_sources EXCLUDE REGEX "/(command|file)\\.cpp$")
list(REMOVE_ITEM sources ${checker_sources})
add_library(rpcrdma_capture_checker STATIC ${checker_sources})
target_include_directories(rpcrdma_capture_checker PRIVATE ${RPCRDMA_PCAP_INCLUDE_DIRS})
target_link_libraries(rpcrdma_capture_checker PUBLIC nfs4_coding fmt::fmt Boost::headers
                      PRIVATE rpcrdma_iwarp_frames)

add_library(rpcrdma_conform STATIC ${sources})
target_link_libraries(rpcrdma_conform PUBLIC rpcrdma_cli rpcrdma_internal nfs3_mount_client
                                             nfs4_coding rpcrdma_capture_checker
                      PRIVATE nfs3_mount_server nfs_client Boost::headers nlohmann_json::nlohmann_json
                              PkgConfig::RPCRDMA_PCAP PkgConfig::RPCRDMA_ZLIB
                              ${RPCRDMA_GSSAPI_LINK_LIBRARIES})
target_compile_options(rpcrdma_conform PRIVATE ${RPCRDMA_GSSAPI_CFLAGS})
